// The operator's end of one job: tells every agent where the coordinator is, and follows the coordinator's reports.
// It belongs to the thread of its event loop.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <vector>

#include "protocol/dialer.h"
#include "protocol/messages.h"

namespace muster::protocol {

class JobLink {
 public:
  // `agents` starts with the coordinator. Each is tried until it answers, and the coordinator again whenever it is
  // lost.
  JobLink(boost::asio::io_context& io, const std::vector<Endpoint>& agents, const std::string& token,
          std::chrono::milliseconds reportInterval, const std::function<void(const Report&)>& onReport);
  JobLink(const JobLink&) = delete;
  JobLink& operator=(const JobLink&) = delete;

 private:
  std::vector<std::unique_ptr<Dialer>> dialers_;
};

}  // namespace muster::protocol
