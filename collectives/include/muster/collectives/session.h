// The job that this process is part of, and its place there. Use these from one thread.
// Outside a Session they adopt c10d's default process group if other code has made one, and are serial otherwise.
#pragma once

#include <muster/collectives/launch.h>

#include <exception>
#include <functional>
#include <optional>
#include <string>

namespace c10d {
class ProcessGroup;
}

namespace muster::dist {

class Group;

// While it lasts, a rank that fails makes the others' calls throw Error, with the cause. One at a time in a process.
class Session {
 public:
  // Selects the GPU numbered by the local rank, and waits for all ranks.
  explicit Session(const Options& options = {});
  // Adopts a Gloo or NCCL group that other code made, and leaves it open afterwards unless a rank failed.
  explicit Session(c10d::ProcessGroup& group);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  // Calls abort if an exception is passing, else finalize.
  ~Session();

  // Waits for all ranks, closes every group and returns to serial.
  void finalize();
  // Tells the other ranks that this one has failed, and returns to serial.
  void abort(const std::string& cause);

 private:
  bool open_ = true;
  int exceptionsAtStart_ = std::uncaught_exceptions();
};

// Calls `body` in a Session. If it throws, the other ranks get the exception's text.
void run(const Options& options, const std::function<void()>& body);

// Adopts c10d's default process group, for which all its ranks must call this, or settles for serial. Does nothing in
// a Session.
void sync();

// The local rank to use where the launcher names none. Without either it is guessed from host names, with a warning.
void setLocalRank(int localRank);

namespace detail {

// What the accessors read, so that they can be inline.
struct Place {
  bool settled = false;
  int rank = 0;
  int worldSize = 1;
};
extern Place place;
void adoptDefaultGroup();

inline const Place& currentPlace() {
  if (!place.settled) [[unlikely]] {
    adoptDefaultGroup();
  }
  return place;
}

}  // namespace detail

inline int rank() { return detail::currentPlace().rank; }
inline int worldSize() { return detail::currentPlace().worldSize; }
const Group& world();
std::optional<Backend> backend();  // Nothing when serial.

// In a group that was adopted without sync(), the first call of any of these waits for all ranks.
int localRank();
int processesPerNode();  // The largest local rank, plus 1.
inline int nodeCount() { return worldSize() / processesPerNode(); }
inline int nodeRank() { return rank() / processesPerNode(); }

}  // namespace muster::dist
