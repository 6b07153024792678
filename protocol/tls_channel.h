// Channels over TLS 1.3 with the job's token as a pre-shared key. Both ends prove that they know the token without
// sending it, so a pod that inherits another's address learns nothing. A message is a 4-byte big-endian length and
// JSON.
#pragma once

#include <memory>
#include <string>

#include "protocol/channel.h"
#include "protocol/sockets.h"

namespace boost::asio {
class io_context;
}

namespace muster::protocol {

inline constexpr size_t kMaxMessageBytes = size_t{1} << 20U;

// A new random token.
std::string makeToken();

// Returns at once; a failure to connect arrives as onClose.
std::shared_ptr<Channel> connect(boost::asio::io_context& io, const Endpoint& peer, const std::string& token,
                                 ChannelHandlers handlers);

// Accepts connections until it is destroyed.
class Listener {
 public:
  // Called for each peer that has proved the token.
  using OnAccept = std::function<ChannelHandlers(const std::shared_ptr<Channel>&)>;

  Listener(boost::asio::io_context& io, FileDescriptor socket, std::string token, OnAccept onAccept);
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener();

 private:
  class Acceptor;
  std::shared_ptr<Acceptor> acceptor_;
};

}  // namespace muster::protocol
