#include "agent/metrics/exporter.h"

#include <fmt/format.h>
#include <prometheus/collectable.h>
#include <prometheus/exposer.h>
#include <prometheus/metric_family.h>

#include <algorithm>
#include <mutex>
#include <thread>

#include "agent/launch/hardware.h"
#include "agent/metrics/nvml.h"
#include "agent/metrics/process_usage.h"

namespace muster::agent {
namespace {

struct ReportedMetric {
  const char* key;
  const char* name;
  const char* help;
};

constexpr auto kReportedMetrics = std::to_array<ReportedMetric>({
    {"step", "muster_step", "Weight updates made."},
    {"totalSteps", "muster_planned_steps", "Weight updates planned."},
    {"epoch", "muster_epoch", "Passes made over the training data."},
    {"loss", "muster_loss", "The latest step's loss, over the global batch."},
    {"learningRate", "muster_learning_rate", "The latest step's learning rate."},
    {"consumedSamples", "muster_consumed_samples", "Samples trained on since the job's first step."},
    {"globalBatchSize", "muster_global_batch_size", "Samples in an update, which a ramp-up raises."},
    {"samplesPerSecond", "muster_samples_per_second", "Samples trained on in a second, by the whole job."},
    {"tokensPerSecond", "muster_tokens_per_second", "Tokens trained on in a second, by the whole job."},
    {"stepSeconds", "muster_step_duration_seconds", "How long the latest step took on this rank."},
});

std::string listeningPorts(const protocol::Endpoint& endpoint) {
  if (!endpoint.address.empty()) return fmt::format("{}:{}", endpoint.address, endpoint.port);
  // To CivetWeb a plus means IPv4 and IPv6.
  return fmt::format("{}{}", protocol::hasIpv6() ? "+" : "", endpoint.port);
}

}  // namespace

class Exporter::Collector : public prometheus::Collectable {
 public:
  struct Worker {
    int64_t rank = 0;
    pid_t pid = 0;
    WorkerReport report;
  };

  explicit Collector(const protocol::AgentConfig& config)
      : workers(config.processesPerInstance), job_(config.job), profile_(config.profile) {
    if (!profile_ || config.gpusPerInstance == 0) return;
    nvml_.emplace();
    gpus_ = visibleGpus();
  }

  std::vector<prometheus::MetricFamily> Collect() const override {
    const std::vector<Worker> snapshot = [&] {
      const std::scoped_lock lock(mutex);
      return workers;
    }();
    std::vector<prometheus::MetricFamily> families;
    for (size_t localRank = 0; localRank < snapshot.size(); ++localRank)
      collect(localRank, snapshot[localRank], families);
    return families;
  }

  mutable std::mutex mutex;
  std::vector<Worker> workers;  // Guarded by mutex.

 private:
  void collect(size_t localRank, const Worker& worker, std::vector<prometheus::MetricFamily>& families) const {
    const auto add = [&](const std::string& name, const char* help, double value) {
      auto family = std::ranges::find(families, name, &prometheus::MetricFamily::name);
      if (family == families.end()) {
        const auto type = name.ends_with("_total") ? prometheus::MetricType::Counter : prometheus::MetricType::Gauge;
        family = families.insert(families.end(), {.name = name, .help = help, .type = type});
      }
      family->metric.push_back({.label = {{"training_job", job_}, {"rank", std::to_string(worker.rank)}},
                                .counter = {value},
                                .gauge = {value}});
      return &family->metric.back();
    };
    for (const ReportedMetric& metric : kReportedMetrics) {
      if (const auto value = worker.report.value(metric.key)) add(metric.name, metric.help, *value);
    }
    for (const auto& [name, value] : worker.report.metrics) {
      add("muster_program_metric", "The latest value of a figure that the program reported.", value)
          ->label.push_back({"name", name});
    }
    if (!profile_ || worker.pid == 0) return;
    if (const auto usage = processUsage(worker.pid)) {
      add("muster_cpu_seconds_total", "Processor time that the worker has used.", usage->cpuSeconds);
      add("muster_resident_memory_bytes", "The worker's resident memory.", usage->residentBytes);
    }
    if (const auto gpu = localRank < gpus_.size() ? nvml_->usage(gpus_[localRank]) : std::nullopt) {
      add("muster_gpu_utilization_ratio", "The share of time that the worker's GPU was busy.", gpu->utilization);
      add("muster_gpu_memory_used_bytes", "Memory in use on the worker's GPU.", gpu->memoryUsedBytes);
      add("muster_gpu_memory_capacity_bytes", "All the memory of the worker's GPU.", gpu->memoryTotalBytes);
    }
  }

  const std::string job_;
  const bool profile_;
  std::optional<Nvml> nvml_;
  std::vector<std::string> gpus_;
};

Exporter::Exporter(const protocol::AgentConfig& config) : collector_(std::make_shared<Collector>(config)) {
  try {
    exposer_ = std::make_unique<prometheus::Exposer>(std::vector<std::string>{
        "listening_ports", listeningPorts(config.metrics), "num_threads", "2", "request_timeout_ms", "2000"});
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(fmt::format("cannot serve metrics on port {}: {}", config.metrics.port, error.what()));
  }
  exposer_->RegisterCollectable(collector_);
}

// CivetWeb takes up to 2 s to notice that it is to stop, and the job's end need not wait for that.
Exporter::~Exporter() {
  std::thread([exposer = std::move(exposer_)] {}).detach();
}

int Exporter::port() const { return exposer_->GetListeningPorts().front(); }

void Exporter::setProcess(size_t localRank, int64_t rank, pid_t pid) {
  const std::scoped_lock lock(collector_->mutex);
  collector_->workers.at(localRank).rank = rank;
  collector_->workers.at(localRank).pid = pid;
}

void Exporter::setReport(size_t localRank, const WorkerReport& report) {
  const std::scoped_lock lock(collector_->mutex);
  collector_->workers.at(localRank).report = report;
}

}  // namespace muster::agent
