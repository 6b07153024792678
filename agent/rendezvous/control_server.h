// An agent's authenticated endpoint. It takes the membership from the operator and, in instance 0, serves the
// coordinator. It belongs to the thread of its event loop, and closes its connections when destroyed.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "agent/rendezvous/coordinator.h"

namespace boost::asio {
class io_context;
}

namespace muster::agent {

class ControlServer {
 public:
  using OnMembership = std::function<void(const protocol::Endpoint& coordinator)>;

  // With `rules`, it serves the coordinator.
  ControlServer(boost::asio::io_context& io, std::string token, const std::optional<Coordinator::Rules>& rules,
                OnMembership onMembership);
  ControlServer(const ControlServer&) = delete;
  ControlServer& operator=(const ControlServer&) = delete;
  ~ControlServer();

  void listen(FileDescriptor socket);
  // The connections that it has stay.
  void stopListening();

  // A channel from this process's own agent, which needs no socket.
  std::shared_ptr<protocol::Channel> connect(std::function<void(const Json&)> onMessage);

 private:
  class State;
  std::shared_ptr<State> state_;
};

}  // namespace muster::agent
