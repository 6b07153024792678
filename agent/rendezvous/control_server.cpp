#include "agent/rendezvous/control_server.h"

namespace muster::agent {

ControlServer::ControlServer(boost::asio::io_context& io, const protocol::AgentConfig& config, const std::string& token,
                             OnMembership onMembership)
    : onMembership_(std::move(onMembership)) {
  FileDescriptor socket = config.controlSocket ? FileDescriptor(static_cast<int>(*config.controlSocket))
                                               : protocol::listenOn({.port = protocol::kControlPort});
  port_ = protocol::portOf(socket);
  if (config.instance == 0) {
    storeReservation_ = protocol::reservePort();
    coordinator_.emplace(config.instanceCount, protocol::portOf(storeReservation_));
  }
  listener_.emplace(io, std::move(socket), token, std::bind_front(&ControlServer::accept, this));
}

ControlServer::~ControlServer() {
  for (const auto& peer : peers_) peer->close();
}

protocol::ChannelHandlers ControlServer::accept(const Coordinator::Peer& peer) {
  peers_.insert(peer);
  return {.onMessage = [this, peer](const Json& message) { receive(peer, message); },
          .onClose =
              [this, peer](const std::string& cause) {
                peers_.erase(peer);
                if (coordinator_) coordinator_->disconnect(peer, cause);
              }};
}

void ControlServer::receive(const Coordinator::Peer& peer, const Json& message) {
  const std::string type = protocol::typeOf(message);
  if (type == "membership") {
    const auto membership = protocol::bodyOf<protocol::Membership>(message);
    onMembership_(membership.coordinator);
    if (coordinator_) {
      coordinator_->addObserver(peer, std::chrono::milliseconds(membership.reportIntervalMs));
    } else {
      peer->send(protocol::message("report", protocol::Report{}));
    }
  } else if (coordinator_ && type == "join") {
    coordinator_->join(peer, protocol::bodyOf<protocol::Join>(message).instance);
  } else if (coordinator_ && type == "report") {
    coordinator_->receive(peer, protocol::bodyOf<protocol::Report>(message), Coordinator::Clock::now());
  }
}

}  // namespace muster::agent
