// A connection that carries JSON messages in order. It belongs to the thread of one event loop.
#pragma once

#include <functional>
#include <string>

#include "common/json.h"

namespace muster::protocol {

class Channel {
 public:
  virtual ~Channel() = default;

  // Never blocks or calls a handler. What is sent before the connection is open waits for it.
  virtual void send(const Json& message) = 0;
  // Delivers what was sent, then closes. No handler is called afterwards.
  virtual void close() = 0;
};

struct ChannelHandlers {
  std::function<void(const Json& message)> onMessage;     // An exception ends the connection.
  std::function<void(const std::string& cause)> onClose;  // Once, when the connection fails or the peer ends it.
};

}  // namespace muster::protocol
