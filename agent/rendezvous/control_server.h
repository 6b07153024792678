// An agent's authenticated endpoint. It takes the membership from the operator and, in instance 0, serves the
// coordinator. It belongs to the thread of its event loop, and closes its connections when destroyed.
#pragma once

#include <functional>
#include <optional>
#include <set>

#include "agent/rendezvous/coordinator.h"
#include "protocol/tls_channel.h"

namespace muster::agent {

class ControlServer {
 public:
  using OnMembership = std::function<void(const protocol::Endpoint& coordinator)>;

  // Throws std::system_error if it cannot listen.
  ControlServer(boost::asio::io_context& io, const protocol::AgentConfig& config, const std::string& token,
                OnMembership onMembership);
  ControlServer(const ControlServer&) = delete;
  ControlServer& operator=(const ControlServer&) = delete;
  ~ControlServer();

  int port() const { return port_; }

 private:
  protocol::ChannelHandlers accept(const Coordinator::Peer& peer);
  void receive(const Coordinator::Peer& peer, const Json& message);

  const OnMembership onMembership_;
  int port_ = 0;
  FileDescriptor storeReservation_;
  std::optional<Coordinator> coordinator_;
  std::set<Coordinator::Peer> peers_;
  std::optional<protocol::Listener> listener_;
};

}  // namespace muster::agent
