// Command lines of torchrun and mpirun, taken apart: Muster is the launcher, and needs only the workers' program.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "api/findings.h"

namespace muster::cli {

using Words = std::vector<std::string>;

struct Program {
  Words command, args;
};

struct Torchrun {
  Program program;
  std::string nodes, processesPerNode, maxRestarts;  // As written; empty where not given.
};

struct Mpirun {
  Program program;
  std::optional<int64_t> ranks, ranksPerHost;
  Words keptOptions;
  std::map<std::string, std::string> variables;  // Those of -x that customMpiOptions cannot hold.
};

// The program, with its script if it is Python, and then the arguments. `words` must not be empty.
Program toProgram(const Words& words);

// Whether the word names a launcher, Python or a shell, and so starts a command line.
bool startsCommandLine(const std::string& word);

// Nothing unless the words are a plain call of that launcher. What is left out is reported at `path`.
std::optional<Torchrun> parseTorchrun(const Words& words, const std::string& path, api::Findings& findings);
std::optional<Mpirun> parseMpirun(const Words& commandLine, const std::string& path, api::Findings& findings);

}  // namespace muster::cli
