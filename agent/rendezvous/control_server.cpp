#include "agent/rendezvous/control_server.h"

#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>

#include <set>

#include "protocol/tls_channel.h"

namespace muster::agent {
namespace {

namespace asio = boost::asio;
using Peer = Coordinator::Peer;

// One direction of a connection within the process.
class PostedChannel : public protocol::Channel {
 public:
  PostedChannel(asio::io_context& io, std::function<void(const Json&)> deliver)
      : io_(io), deliver_(std::move(deliver)) {}

  void send(const Json& message) override {
    if (deliver_) asio::post(io_, std::bind_front(deliver_, message));
  }
  void close() override { deliver_ = nullptr; }

 private:
  asio::io_context& io_;
  std::function<void(const Json&)> deliver_;
};

}  // namespace

class ControlServer::State : public std::enable_shared_from_this<State> {
 public:
  State(asio::io_context& io, std::string token, const std::optional<Coordinator::Rules>& rules,
        OnMembership onMembership)
      : io_(io), token_(std::move(token)), onMembership_(std::move(onMembership)), coordinator_(rules), timer_(io) {}

  void listen(FileDescriptor socket) {
    listener.emplace(io_, std::move(socket), token_, [this](const Peer& peer) {
      peers_.insert(peer);
      return protocol::ChannelHandlers{.onMessage = std::bind_front(&State::receive, this, peer),
                                       .onClose = std::bind_front(&State::disconnect, this, peer)};
    });
  }

  Peer connect(std::function<void(const Json&)> onMessage) {
    const Peer toAgent = std::make_shared<PostedChannel>(io_, std::move(onMessage));
    peers_.insert(toAgent);
    return std::make_shared<PostedChannel>(io_, [server = weak_from_this(), toAgent](const Json& message) {
      if (const auto state = server.lock()) state->receive(toAgent, message);
    });
  }

  void close() {
    for (const Peer& peer : peers_) peer->close();
  }

  std::optional<protocol::Listener> listener;

 private:
  void receive(const Peer& peer, const Json& message) {
    const std::string type = protocol::typeOf(message);
    const auto now = Coordinator::Clock::now();
    if (type == "membership") {
      const auto membership = protocol::bodyOf<protocol::Membership>(message);
      onMembership_(membership.coordinator);
      if (!coordinator_) return peer->send(protocol::message("report", protocol::Report{}));
      coordinator_->addObserver(peer, std::chrono::milliseconds(membership.reportIntervalMs));
    }
    if (!coordinator_) return;
    if (type == "join") coordinator_->join(peer, protocol::bodyOf<protocol::Join>(message), now);
    if (type == "report") coordinator_->receive(peer, protocol::bodyOf<protocol::Report>(message), now);
    if (type == "daemon") coordinator_->relay(protocol::bodyOf<protocol::Daemon>(message));
    advance();
  }

  void disconnect(const Peer& peer, const std::string& cause) {
    peers_.erase(peer);
    if (!coordinator_) return;
    coordinator_->disconnect(peer, cause, Coordinator::Clock::now());
    advance();
  }

  void advance() {
    const auto next = coordinator_->advance(Coordinator::Clock::now());
    if (!next) return;
    timer_.expires_at(*next);
    timer_.async_wait([server = weak_from_this()](const boost::system::error_code& cancelled) {
      if (const auto state = server.lock(); state && !cancelled) state->advance();
    });
  }

  asio::io_context& io_;
  const std::string token_;
  const OnMembership onMembership_;
  std::optional<Coordinator> coordinator_;
  asio::steady_timer timer_;
  std::set<Peer> peers_;
};

ControlServer::ControlServer(asio::io_context& io, std::string token, const std::optional<Coordinator::Rules>& rules,
                             OnMembership onMembership)
    : state_(std::make_shared<State>(io, std::move(token), rules, std::move(onMembership))) {}

ControlServer::~ControlServer() { state_->close(); }

void ControlServer::listen(FileDescriptor socket) { state_->listen(std::move(socket)); }

void ControlServer::stopListening() { state_->listener.reset(); }

Peer ControlServer::connect(std::function<void(const Json&)> onMessage) {
  return state_->connect(std::move(onMessage));
}

}  // namespace muster::agent
