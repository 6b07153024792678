// Starting and ending child processes.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "common/files.h"

namespace muster::agent {

using Environment = std::map<std::string, std::string>;

Environment currentEnvironment();

// The number under which a child finds Command::socket.
inline constexpr int kInheritedSocket = 3;

struct Command {
  std::vector<std::string> argv;  // argv[0] is a path.
  Environment environment;
  std::filesystem::path directory;  // Empty for this process's.
  int socket = -1;
};

struct Process {
  pid_t pid;
  FileDescriptor output;  // Both do not block.
  FileDescriptor errors;
};

// The child leads a session of its own, starts with default signals and no input, and is killed if the calling thread
// ends. Throws std::system_error, also when the program cannot be run.
Process spawn(const Command& command);

// Kills and reaps every child of this process, and those that it inherits as they die.
void killChildren();

// The fields of /proc/PID/stat from the state on, so that field N of proc(5) is at N - 3. Empty if the process is gone.
std::vector<std::string> processStat(pid_t pid);

// The processes whose parent is `parent`.
std::vector<pid_t> childrenOf(pid_t parent);

// "exited with code 3" or, for -9, "was killed by SIGKILL".
std::string describeExit(int exitCode);
std::string signalName(int signal);

}  // namespace muster::agent
