#include "protocol/job_link.h"

namespace muster::protocol {

JobLink::JobLink(boost::asio::io_context& io, const std::vector<Endpoint>& agents, const std::string& token,
                 std::chrono::milliseconds reportInterval, const std::function<void(const Report&)>& onReport) {
  const Json membership =
      message("membership", Membership{.coordinator = agents.front(), .reportIntervalMs = reportInterval.count()});
  for (size_t instance = 0; instance < agents.size(); ++instance) {
    const auto onMessage = [this, instance, onReport](const Json& received) {
      if (typeOf(received) != "report") return;
      const auto report = bodyOf<Report>(received);
      if (instance > 0 || report.finished()) dialers_[instance]->stop();
      if (instance == 0) onReport(report);
    };
    dialers_.push_back(std::make_unique<Dialer>(io, agents[instance], token, membership, ChannelHandlers{onMessage}));
  }
}

}  // namespace muster::protocol
