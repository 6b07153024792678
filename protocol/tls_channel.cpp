#include "protocol/tls_channel.h"

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/ssl.hpp>
#include <boost/asio/steady_timer.hpp>
#include <fmt/format.h>
#include <openssl/rand.h>
#include <openssl/sha.h>

#include <cstring>
#include <deque>

namespace muster::protocol {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;
using Key = std::array<unsigned char, SHA256_DIGEST_LENGTH>;
// One handler type for every operation, because each further type costs seconds to compile.
using IoHandler = std::function<void(const error_code&, size_t)>;

constexpr auto kHandshakeTimeout = std::chrono::seconds(10);
constexpr auto kClosingTimeout = std::chrono::seconds(2);
constexpr auto kAcceptRetryDelay = std::chrono::milliseconds(100);
// A stranger that is still silent after this many later callers makes room.
constexpr size_t kMaxHandshakes = 4096;
constexpr int kMaxNesting = 32;
constexpr size_t kHeaderBytes = 4;

int keySlot() {
  static const int slot = SSL_get_ex_new_index(0, nullptr, nullptr, nullptr, nullptr);
  return slot;
}

unsigned copyKey(SSL* session, unsigned char* destination) {
  const Key& key = *static_cast<const Key*>(SSL_get_ex_data(session, keySlot()));
  std::memcpy(destination, key.data(), key.size());
  return key.size();
}

asio::ssl::context& tlsContext() {
  static asio::ssl::context context = [] {
    asio::ssl::context made(asio::ssl::context::tlsv13);
    SSL_CTX* native = made.native_handle();
    SSL_CTX_set_ciphersuites(native, "TLS_AES_128_GCM_SHA256");
    SSL_CTX_set_num_tickets(native, 0);
    SSL_CTX_set_psk_client_callback(
        native, [](SSL* session, const char*, char* identity, unsigned room, unsigned char* key, unsigned) {
          OPENSSL_strlcpy(identity, "muster", room);
          return copyKey(session, key);
        });
    SSL_CTX_set_psk_server_callback(
        native, [](SSL* session, const char*, unsigned char* key, unsigned) { return copyKey(session, key); });
    return made;
  }();
  return context;
}

// A node that dies sends no reset, so a peer that is silent for 30 s counts as lost.
void tune(tcp::socket& socket) {
  const auto set = [&](int level, int option, int value) {
    ::setsockopt(socket.native_handle(), level, option, &value, sizeof value);
  };
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, 10);
  set(IPPROTO_TCP, TCP_KEEPINTVL, 5);
  set(IPPROTO_TCP, TCP_USER_TIMEOUT, 30000);
}

Json parseMessage(std::string_view text) {
  return Json::parse(text, [](int depth, Json::parse_event_t, Json&) {
    if (depth > kMaxNesting) throw std::runtime_error("a message is nested too deeply");
    return true;
  });
}

class TlsChannel : public Channel, public std::enable_shared_from_this<TlsChannel> {
 public:
  TlsChannel(tcp::socket socket, const std::string& token)
      : stream_(std::move(socket), tlsContext()), timer_(stream_.get_executor()) {
    SHA256(reinterpret_cast<const unsigned char*>(token.data()), token.size(), key_.data());
    SSL_set_ex_data(stream_.native_handle(), keySlot(), &key_);
  }

  void dial(const tcp::endpoint& peer, ChannelHandlers handlers) {
    handlers_ = std::move(handlers);
    // No authority is trusted, so a server that offers a certificate instead of the key is refused.
    SSL_set_verify(stream_.native_handle(), SSL_VERIFY_PEER, nullptr);
    failAfter(kHandshakeTimeout);
    stream_.next_layer().async_connect(peer, [self = shared_from_this()](const error_code& error) {
      if (error) return self->fail(error.message());
      self->handshake(asio::ssl::stream_base::client, nullptr);
    });
  }

  void answer(const Listener::OnAccept& onAccept) {
    failAfter(kHandshakeTimeout);
    handshake(asio::ssl::stream_base::server, onAccept);
  }

  bool isHandshaking() const { return state_ == State::Handshaking; }

  void send(const Json& message) override {
    if (state_ == State::Closing || state_ == State::Closed) return;
    const std::string text = toText(message);
    const uint32_t length = htonl(text.size());
    queued_.append(reinterpret_cast<const char*>(&length), kHeaderBytes).append(text);
    if (state_ == State::Open) write();
  }

  void close() override {
    handlers_ = {};
    if (state_ == State::Handshaking) fail("closed");
    if (state_ != State::Open) return;
    state_ = State::Closing;
    failAfter(kClosingTimeout);
    write();
  }

 private:
  enum class State { Handshaking, Open, Closing, Closed };

  void handshake(asio::ssl::stream_base::handshake_type role, const Listener::OnAccept& onAccept) {
    tune(stream_.next_layer());
    stream_.async_handshake(role, [self = shared_from_this(), onAccept](const error_code& error) {
      if (error) return self->fail("the peer did not prove the job's token: " + error.message());
      if (!self->isHandshaking()) return;
      self->state_ = State::Open;
      self->timer_.cancel();
      if (onAccept) self->handlers_ = onAccept(self);
      self->read();
      self->write();
    });
  }

  void read() {
    stream_.async_read_some(asio::buffer(chunk_),
                            IoHandler([self = shared_from_this()](const error_code& error, size_t count) {
                              if (error) return self->fail(describe(error));
                              self->received_.append(self->chunk_.data(), count);
                              try {
                                self->deliver();
                              } catch (const std::exception& refusal) {
                                return self->fail(refusal.what());
                              }
                              self->read();
                            }));
  }

  void deliver() {
    while (received_.size() >= kHeaderBytes) {
      uint32_t length = 0;
      std::memcpy(&length, received_.data(), kHeaderBytes);
      length = ntohl(length);
      if (length > kMaxMessageBytes) throw std::runtime_error(fmt::format("a message of {} bytes is too long", length));
      if (received_.size() < kHeaderBytes + length) return;
      const Json message = parseMessage(std::string_view(received_).substr(kHeaderBytes, length));
      received_.erase(0, kHeaderBytes + length);
      // A copy, because the handler may close the channel and so destroy itself.
      if (const auto onMessage = handlers_.onMessage) onMessage(message);
    }
  }

  void write() {
    if (writing_) return;
    if (unsent_.empty()) unsent_.swap(queued_);
    if (unsent_.empty()) {
      // Reading goes on until the peer closes too, so that no reset overtakes the last message.
      if (state_ == State::Closing) ::shutdown(stream_.next_layer().native_handle(), SHUT_WR);
      return;
    }
    writing_ = true;
    stream_.async_write_some(asio::const_buffer(unsent_.data(), unsent_.size()),
                             IoHandler([self = shared_from_this()](const error_code& error, size_t count) {
                               // The read that is under way reports the failure, after whatever did arrive.
                               if (error) return;
                               self->writing_ = false;
                               self->unsent_.erase(0, count);
                               self->write();
                             }));
  }

  void failAfter(std::chrono::seconds delay) {
    timer_.expires_after(delay);
    timer_.async_wait([self = shared_from_this()](const error_code& error) {
      if (!error && self->state_ != State::Open) self->fail("timed out");
    });
  }

  void fail(const std::string& cause) {
    state_ = State::Closed;
    timer_.cancel();
    error_code ignored;
    std::ignore = stream_.next_layer().close(ignored);
    if (const auto onClose = std::exchange(handlers_, {}).onClose) onClose(cause);
  }

  static std::string describe(const error_code& error) {
    return error == asio::ssl::error::stream_truncated ? "the connection was closed" : error.message();
  }

  Key key_{};
  asio::ssl::stream<tcp::socket> stream_;
  asio::steady_timer timer_;
  ChannelHandlers handlers_;
  State state_ = State::Handshaking;
  std::array<char, 4096> chunk_{};
  std::string received_;
  std::string unsent_;  // What the write that is under way reads from.
  std::string queued_;
  bool writing_ = false;
};

}  // namespace

std::string makeToken() {
  std::array<unsigned char, 32> bytes{};
  if (RAND_bytes(bytes.data(), bytes.size()) != 1) throw std::runtime_error("no random numbers for a token");
  return fmt::format("{:02x}", fmt::join(bytes, ""));
}

std::shared_ptr<Channel> connect(asio::io_context& io, const Endpoint& peer, const std::string& token,
                                 ChannelHandlers handlers) {
  const tcp::endpoint destination(asio::ip::make_address(peer.address), peer.port);
  auto channel = std::make_shared<TlsChannel>(tcp::socket(io), token);
  channel->dial(destination, std::move(handlers));
  return channel;
}

class Listener::Acceptor : public std::enable_shared_from_this<Acceptor> {
 public:
  Acceptor(asio::io_context& io, FileDescriptor socket, std::string token, OnAccept onAccept)
      : acceptor_(io), retry_(io), token_(std::move(token)), onAccept_(std::move(onAccept)) {
    // Asio uses the family only to open sockets, and this one is open.
    acceptor_.assign(tcp::v6(), socket.release());
  }

  void accept() {
    acceptor_.async_accept([self = shared_from_this()](const error_code& error, tcp::socket socket) {
      if (!self->acceptor_.is_open()) return;
      if (!error) {
        self->greet(std::move(socket));
        return self->accept();
      }
      // Most likely out of descriptors, which lasts until a connection ends.
      self->retry_.expires_after(kAcceptRetryDelay);
      self->retry_.async_wait([self](const error_code&) { self->accept(); });
    });
  }

  void stop() {
    error_code ignored;
    std::ignore = acceptor_.close(ignored);
    retry_.cancel();
    for (const auto& stranger : strangers_) dismiss(stranger);
  }

 private:
  void greet(tcp::socket socket) {
    while (!strangers_.empty() && (strangers_.size() >= kMaxHandshakes || strangers_.front().expired())) {
      dismiss(strangers_.front());
      strangers_.pop_front();
    }
    const auto channel = std::make_shared<TlsChannel>(std::move(socket), token_);
    strangers_.push_back(channel);
    channel->answer(onAccept_);
  }

  static void dismiss(const std::weak_ptr<TlsChannel>& stranger) {
    if (const auto channel = stranger.lock(); channel && channel->isHandshaking()) channel->close();
  }

  tcp::acceptor acceptor_;
  asio::steady_timer retry_;
  std::string token_;
  OnAccept onAccept_;
  std::deque<std::weak_ptr<TlsChannel>> strangers_;
};

Listener::Listener(asio::io_context& io, FileDescriptor socket, std::string token, OnAccept onAccept)
    : acceptor_(std::make_shared<Acceptor>(io, std::move(socket), std::move(token), std::move(onAccept))) {
  acceptor_->accept();
}

Listener::~Listener() { acceptor_->stop(); }

}  // namespace muster::protocol
