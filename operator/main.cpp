// muster-operator: the controller of TrainingJobs, and their validating webhook.
#include <CLI/CLI.hpp>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <csignal>

#include "api/validation.h"
#include "operator/controller/controller.h"
#include "operator/webhook/certificates.h"
#include "operator/webhook/server.h"

namespace {

using namespace muster;

constexpr auto kCertificateCheckInterval = std::chrono::seconds(10);
constexpr auto kCertificateRetryInterval = std::chrono::seconds(1);

struct Options {
  std::string kubeconfig, context, values;
  int workers = 8;
  kube::ClientOptions client;
  webhook::ServerOptions server;
  webhook::CertificateOptions certificates{.service = "muster-webhook", .secret = "muster-webhook"};
};

void declare(CLI::App& app, Options& options) {
  app.set_version_flag("--version", MUSTER_VERSION);
  app.option_defaults()->always_capture_default();
  app.add_option("--kubeconfig", options.kubeconfig, "By default as for kubectl, or else the pod's service account");
  app.add_option("--context", options.context, "The kubeconfig's context");
  app.add_option("--values", options.values, "The chart's values: images, instance types and the pod template");
  app.add_option("--workers", options.workers, "Jobs to work on at once")->check(CLI::Range(1, 256));
  app.add_option("--qps", options.client.qps, "Requests a second to the API server")->check(CLI::PositiveNumber);
  app.add_option("--burst", options.client.burst, "Requests that may exceed that rate")->check(CLI::PositiveNumber);
  app.add_option("--webhook-configuration", options.certificates.webhookConfiguration,
                 "The ValidatingWebhookConfiguration to serve and keep a certificate for; without it, no webhook");
  app.add_option("--webhook-service", options.certificates.service, "Its Service, in the operator's namespace");
  app.add_option("--webhook-secret", options.certificates.secret, "The Secret that keeps its certificate");
  app.add_option("--webhook-host", options.certificates.extraHosts, "More names or addresses for the certificate");
  app.add_option("--webhook-address", options.server.address, "The address to listen on; by default all");
  app.add_option("--webhook-port", options.server.port, "The port to listen on")->check(CLI::Range(1, 65535));
}

// Must be made before any thread starts, so that all inherit the blocked signals.
class StopSignals {
 public:
  StopSignals() {
    ::sigemptyset(&signals_);
    ::sigaddset(&signals_, SIGTERM);
    ::sigaddset(&signals_, SIGINT);
    ::pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
    std::ignore = std::signal(SIGPIPE, SIG_IGN);
  }

  bool arriveWithin(std::chrono::seconds time) const {
    const timespec timeout{.tv_sec = time.count()};
    return ::sigtimedwait(&signals_, nullptr, &timeout) > 0;
  }

 private:
  sigset_t signals_{};
};

void run(Options options) {
  const StopSignals stopSignals;
  const controller::Settings settings = controller::readSettings(options.values);
  const kube::Config config = kube::loadConfig(options.kubeconfig, options.context);
  kube::Client client(config, options.client);
  const controller::Controller controller(client, settings, options.workers);
  spdlog::info("muster-operator {} is watching {}", MUSTER_VERSION, config.server);

  options.certificates.namespaceName = config.defaultNamespace;
  options.server.ready = [&] { return controller.synced(); };
  options.server.validate = [&](const Json& job, const Json& previous) {
    return previous.is_null() ? api::validate(job, settings.catalogue)
                              : api::validateUpdate(job, previous, settings.catalogue);
  };
  std::optional<webhook::Server> server;
  const auto keepWebhookServing = [&] {
    if (options.certificates.webhookConfiguration.empty()) return true;
    try {
      const auto certificate = webhook::ensureCertificates(client, options.certificates);
      if (!server) server.emplace(options.server, certificate);
      server->setCertificate(certificate);
      return true;
    } catch (const kube::ApiError& error) {
      spdlog::warn("cannot check the webhook's certificate: {}", error.what());
      return false;
    }
  };
  while (!stopSignals.arriveWithin(keepWebhookServing() ? kCertificateCheckInterval : kCertificateRetryInterval)) {
  }
  spdlog::info("stopping");
}

}  // namespace

int main(int argc, char** argv) {
  spdlog::set_default_logger(spdlog::stderr_logger_mt("operator"));
  spdlog::set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %l %v", spdlog::pattern_time_type::utc);
  CLI::App app("Runs the TrainingJobs of a Kubernetes cluster.", "muster-operator");
  Options options;
  declare(app, options);
  CLI11_PARSE(app, argc, argv);
  try {
    run(options);
    return 0;
  } catch (const std::exception& error) {
    spdlog::error("{}", error.what());
    return 1;
  }
}
