// The parts of the agent that a whole job does not reach, or reaches only by chance.
#include <boost/asio/io_context.hpp>
#include <gmock/gmock.h>

#include <random>

#include "agent/launch/hardware.h"
#include "agent/launch/torch.h"
#include "agent/metrics/worker_report.h"
#include "agent/rendezvous/coordinator.h"
#include "agent/supervisor/line_splitter.h"
#include "protocol/tls_channel.h"
#include "tests/support/scratch_directory.h"

namespace muster::agent {
namespace {

using namespace std::chrono_literals;
using protocol::Report;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

struct Recorder : protocol::Channel {
  void send(const Json& message) override { messages.push_back(message); }
  void close() override { closed = true; }

  std::vector<std::string> types() const {
    std::vector<std::string> found(messages.size());
    std::ranges::transform(messages, found.begin(), protocol::typeOf);
    return found;
  }
  Report lastReport() const { return protocol::bodyOf<Report>(messages.back()); }

  std::vector<Json> messages;
  bool closed = false;
};

struct Rendezvous : ::testing::Test {
  void joinBoth() {
    coordinator.join(first, 0);
    coordinator.join(second, 1);
  }

  Coordinator coordinator{2, 29500};
  std::shared_ptr<Recorder> first = std::make_shared<Recorder>();
  std::shared_ptr<Recorder> second = std::make_shared<Recorder>();
  std::shared_ptr<Recorder> other = std::make_shared<Recorder>();
};

TEST_F(Rendezvous, StartsWhenAllHaveJoinedAndTakesAReplacementUntilThen) {
  coordinator.join(other, 1);
  coordinator.join(second, 1);
  EXPECT_TRUE(other->closed);
  EXPECT_THAT(second->messages, IsEmpty());
  EXPECT_THROW(coordinator.join(first, 2), std::runtime_error);
  coordinator.join(first, 0);
  EXPECT_THAT(first->types(), ElementsAre("start"));
  EXPECT_THAT(second->types(), ElementsAre("start"));
  EXPECT_THAT(other->messages, IsEmpty());
}

TEST_F(Rendezvous, TheFirstFailureIsTheCauseAndALateObserverHearsIt) {
  joinBoth();
  coordinator.receive(second, protocol::failureReport(1, {.message = "cause"}), {});
  coordinator.receive(first, protocol::failureReport(0, {.message = "echo"}), {});
  coordinator.addObserver(other, 1s);
  EXPECT_THAT(first->types(), ElementsAre("start", "finish"));
  EXPECT_EQ(other->lastReport().failure->message, "cause");
}

TEST_F(Rendezvous, AnInstanceThatHasSucceededMayLeave) {
  joinBoth();
  coordinator.receive(second, {.phase = "Succeeded"}, {});
  coordinator.disconnect(second, "closed");
  EXPECT_THAT(first->types(), ElementsAre("start"));
  coordinator.receive(first, {.phase = "Succeeded"}, {});
  EXPECT_EQ(first->lastReport().phase, "Succeeded");
}

TEST_F(Rendezvous, ProgressIsThrottledButTheLastStepIsNot) {
  joinBoth();
  coordinator.addObserver(other, 2s);
  std::vector<int64_t> heard;
  for (int64_t step = 1; step <= 10; ++step) {
    other->messages.clear();
    coordinator.receive(first, {.phase = "Running", .progress = api::Progress{.step = step, .total = 10}},
                        Coordinator::Clock::time_point(step * 500ms));
    if (!other->messages.empty()) heard.push_back(other->lastReport().progress->step);
  }
  EXPECT_THAT(heard, ElementsAre(1, 5, 9, 10));
}

std::vector<std::string> linesOf(std::string_view text, const std::function<size_t()>& pieceSize) {
  std::vector<std::string> lines;
  LineSplitter splitter([&](std::string_view line) { lines.emplace_back(line); });
  while (!text.empty()) {
    const std::string_view piece = text.substr(0, pieceSize());
    splitter.feed(piece);
    text.remove_prefix(piece.size());
  }
  splitter.flush();
  return lines;
}

TEST(Lines, EndAtNewlinesReturnsAndTheLimit) {
  const auto whole = [] { return SIZE_MAX; };
  EXPECT_THAT(linesOf("a\r\n\n\r1%\r2%\nb", whole), ElementsAre("a", "", "1%", "2%", "b"));
  EXPECT_THAT(linesOf(std::string(LineSplitter::kMaxLineBytes + 1, 'x'), whole),
              ElementsAre(::testing::SizeIs(LineSplitter::kMaxLineBytes), "x"));
}

TEST(Lines, DoNotDependOnHowTheOutputArrives) {
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    std::string text(random() % 40, ' ');
    for (char& c : text) c = "ab\r\n"[random() % 4];
    EXPECT_EQ(linesOf(text, [&] { return 1 + random() % 4; }), linesOf(text, [] { return SIZE_MAX; }));
  }
}

TEST(WorkerReports, OtherLinesAreLogsAndOddValuesArePassedOver) {
  WorkerReport report;
  for (const char* line : {"step 3", R"({"muster")", R"({"muster": 3})"}) EXPECT_FALSE(report.read(line)) << line;
  EXPECT_TRUE(report.read(R"({"muster": {"step": 2, "totalSteps": 12, "loss": 0.123456, "stepSeconds": 3}})"));
  EXPECT_EQ(report.progress()->loss, 0.1235);
  EXPECT_EQ(report.progress()->secondsLeft, 30);
  EXPECT_TRUE(report.read(R"({"muster": {"step": 3, "loss": null, "metrics": {"a": "x", "b": 1}}})"));
  EXPECT_EQ(report.progress()->loss, std::nullopt);
  EXPECT_THAT(report.metrics, ElementsAre(::testing::Pair("b", 1)));
}

TEST(FinalReport, FitsATerminationMessageWhateverTheError) {
  const std::string text =
      protocol::encodeFinalReport(protocol::failureReport(3, {.message = "bad \xff" + std::string(9000, '\x01')}));
  EXPECT_LE(text.size(), 2048U);
  EXPECT_THAT(protocol::decodeFinalReport(text)->failure->message, ::testing::StartsWith("bad "));
  EXPECT_EQ(protocol::decodeFinalReport("exec format error").has_value(), false);
}

TEST(Hardware, ThreadsFollowTheContainersLimit) {
  const testing::ScratchDirectory cgroup;
  EXPECT_EQ(cpuLimit(cgroup.path()), std::nullopt);
  writeFileAtomically(cgroup.path() / "cpu.max", "max 100000\n");
  EXPECT_EQ(cpuLimit(cgroup.path()), std::nullopt);
  writeFileAtomically(cgroup.path() / "cpu.max", "450000 100000\n");
  EXPECT_EQ(cpuLimit(cgroup.path()), 4);
  EXPECT_EQ(workerCommands({.processesPerInstance = 2}, "train", {}, {}, 4)[1].environment["OMP_NUM_THREADS"], "2");
}

TEST(Hardware, TooFewVisibleGpusAreRefused) {
  EXPECT_THAT(parseVisibleDevices("2, GPU-1f,-1,0"), ElementsAre("2", "GPU-1f"));
  EXPECT_THROW(workerCommands({.processesPerInstance = 2, .gpusPerInstance = 2}, "train", {},
                              {{"CUDA_VISIBLE_DEVICES", "1"}}, 1),
               std::runtime_error);
}

// What a listener with the token "right" hears from a caller.
std::vector<Json> heardFrom(const std::string& token, const Json& message) {
  boost::asio::io_context io;
  FileDescriptor socket = protocol::listenOn({.address = protocol::kLoopback});
  const protocol::Endpoint endpoint{.address = protocol::kLoopback, .port = protocol::portOf(socket)};
  std::vector<Json> heard;
  std::shared_ptr<protocol::Channel> accepted;
  std::optional<protocol::Listener> listener;
  listener.emplace(io, std::move(socket), "right", [&](const auto& channel) {
    accepted = channel;
    return protocol::ChannelHandlers{.onMessage =
                                         [&](const Json& received) {
                                           heard.push_back(received);
                                           accepted->close();
                                         },
                                     .onClose = [](const std::string&) {}};
  });
  const auto caller = protocol::connect(
      io, endpoint, token, {.onMessage = [](const Json&) {}, .onClose = [&](const std::string&) { listener.reset(); }});
  caller->send(message);
  io.run();
  return heard;
}

TEST(Channels, CarryMessagesOnlyForThoseWithTheToken) {
  const Json message = {{"type", std::string(100000, 'x')}};
  EXPECT_THAT(heardFrom("right", message), ElementsAre(message));
  EXPECT_THAT(heardFrom("wrong", message), IsEmpty());
  EXPECT_THAT(heardFrom("right", std::string(protocol::kMaxMessageBytes, 'x')), IsEmpty());
}

}  // namespace
}  // namespace muster::agent
