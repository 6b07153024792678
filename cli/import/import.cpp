#include "cli/import/import.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <sstream>

#include "api/schema.h"
#include "api/validation.h"
#include "api/yaml.h"
#include "cli/import/sources.h"
#include "cli/manifests.h"
#include "common/files.h"
#include "common/text.h"

namespace muster::cli {
namespace {

constexpr int kMaxDepth = 64;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
constexpr const char* kWhatIsRead = "muster imports an estimator's arguments, a PyTorchJob or an MPIJob";

struct ImportedJob {
  std::string origin;
  Json manifest;
  api::Findings findings;  // Their paths are the source's.
};

struct Documents {
  std::vector<Json> values;
  std::string whyNotJson;
};

bool isDeeperThan(const Json& value, int levels) {
  if (!value.is_structured()) return false;
  return levels == 0 ||
         std::any_of(value.begin(), value.end(), [&](const Json& item) { return isDeeperThan(item, levels - 1); });
}

// JSON is tried first, because parseYaml turns 3.0 into 3, and a script can tell them apart.
Documents parseDocuments(const std::string& text, api::Findings& findings) {
  Documents documents;
  try {
    std::istringstream stream(text);
    if (text.starts_with(kByteOrderMark)) stream.ignore(kByteOrderMark.size());
    while (!(stream >> std::ws).eof()) {
      if (text.compare(stream.tellg(), 3, "---") == 0) {
        stream.ignore(3);
        continue;
      }
      stream >> documents.values.emplace_back();
      if (isDeeperThan(documents.values.back(), kMaxDepth)) {
        throw std::runtime_error(fmt::format("nested more than {} levels deep", kMaxDepth));
      }
    }
  } catch (const Json::exception& error) {
    const std::string message = error.what();
    const size_t afterId = message.find("] ") + 2;
    documents.whyNotJson = message.substr(afterId, message.find("; last read") - afterId);
  }
  try {
    if (!documents.whyNotJson.empty()) documents.values = api::parseYaml(text, &findings);
  } catch (const api::YamlError&) {
    if (trim(text).starts_with('{')) throw std::runtime_error("it is not JSON: " + documents.whyNotJson);
    throw;
  }
  return documents;
}

bool isEstimator(const Json& document) {
  return !document.contains("kind") &&
         std::ranges::any_of(split("entry_point image_uri image_name instance_type role training_recipe", ' '),
                             [&](const std::string& argument) { return document.contains(argument); });
}

void collect(const Json& document, const std::string& whyNotJson, std::vector<ImportedJob>& jobs,
             api::Findings& findings) {
  const std::string kind = lookupText(document, {"kind"});
  const std::string apiVersion = lookupText(document, {"apiVersion"});
  const auto translate = [&](Json (*translation)(Fields)) {
    ImportedJob& job = jobs.emplace_back();
    job.manifest = translation(Fields(document, "", job.findings));
    job.manifest.update({{"apiVersion", api::kApiVersion}, {"kind", api::kKind}});
  };
  if (const Json& list = kind.ends_with("List") ? lookup(document, {"items"}) : document; list.is_array()) {
    for (const Json& item : list) collect(item, whyNotJson, jobs, findings);
  } else if (kind == "PyTorchJob" || kind == "MPIJob") {
    const char* versions = kind == "MPIJob" ? "kubeflow.org/v1 kubeflow.org/v2beta1" : "kubeflow.org/v1";
    if (isAmong(apiVersion, versions)) return translate(kind == "MPIJob" ? importMpiJob : importPyTorchJob);
    findings.fault("apiVersion", fmt::format("found {}, but the kind {} is imported only from {}",
                                             api::quote(lookup(document, {"apiVersion"})), kind,
                                             join(split(versions, ' '), " and ")));
  } else if (!kind.empty()) {
    findings.warn("", fmt::format("the {} {} is not carried over, so apply it with kubectl if it is still needed",
                                  abbreviate(kind, 80), api::quote(lookupText(document, {"metadata", "name"}))));
  } else if (!isEstimator(document)) {
    findings.fault("", fmt::format("found {}, which has neither a kind nor an estimator's entry_point or image_uri; {}",
                                   api::quote(document), kWhatIsRead));
  } else if (!whyNotJson.empty()) {
    // Read as YAML, Python's None would be text.
    findings.fault("", "an estimator's arguments must be JSON in UTF-8, as json.dump writes them: " + whyNotJson);
  } else {
    translate(importEstimator);
  }
}

bool importFile(const std::string& file, std::vector<ImportedJob>& jobs) {
  api::Findings findings;
  std::vector<ImportedJob> found;
  try {
    const Documents documents =
        parseDocuments(readFile(file == "-" ? "/dev/stdin" : file, api::kMaxManifestBytes), findings);
    for (const Json& document : documents.values) collect(document, documents.whyNotJson, found, findings);
    if (found.empty() && findings.ok()) findings.fault("", fmt::format("there is no job in it; {}", kWhatIsRead));
  } catch (const std::exception& error) {
    findings.fault("", error.what());
    found.clear();
  }
  for (ImportedJob& job : found) {
    const std::string name = abbreviate(lookupText(job.manifest, {"metadata", "name"}), 80);
    job.origin = found.size() == 1 ? file : file + ": " + name;
    jobs.push_back(std::move(job));
  }
  return report(file, findings);
}

void fitName(ImportedJob& job) {
  const std::string written = lookupText(job.manifest, {"metadata", "name"});
  const std::string fitted = toObjectName(written);
  job.manifest["metadata"]["name"] = fitted;
  if (fitted == written) return;
  job.findings.warn("", fmt::format("{} cannot name a TrainingJob, so the job is {}; --name gives it another name",
                                    api::quote(written), fitted));
}

// The job as `muster run` would send it from this folder.
Json withAbsolutePaths(Json manifest) {
  const auto resolve = [](Json& place) {
    if (const std::string path = lookupText(place, {"path"}); !path.empty()) {
      place["path"] = std::filesystem::absolute(path).lexically_normal().string();
    }
  };
  Json& spec = manifest["spec"];
  resolve(spec["source"]);
  resolve(spec["output"]);
  for (Json& input : spec["inputs"]) resolve(input);
  return manifest;
}

}  // namespace

bool importJobs(const std::vector<std::string>& files, const std::string& name, const api::Catalogue& catalogue) {
  bool ok = true;
  std::vector<ImportedJob> jobs;
  for (const std::string& file : files) ok &= importFile(file, jobs);
  if (!name.empty() && jobs.size() > 1) {
    throw std::invalid_argument(fmt::format("--name names one job, but there are {}", jobs.size()));
  }
  std::set<std::pair<std::string, std::string>> taken;
  for (ImportedJob& job : jobs) {
    Json& metadata = job.manifest["metadata"];
    if (name.empty()) {
      fitName(job);
    } else {
      metadata["name"] = name;
    }
    if (!taken.emplace(lookupText(metadata, {"namespace"}), lookupText(metadata, {"name"})).second) {
      job.findings.fault("", fmt::format("an earlier job is named {} too; rename one", api::quote(metadata["name"])));
    }
    fmt::print("{}{}", &job == &jobs.front() ? "" : "---\n", api::toYaml(job.manifest));
    ok &= report(job.origin, job.findings);
    ok &= report(job.origin + ": result", api::validate(withAbsolutePaths(job.manifest), catalogue));
  }
  return ok;
}

}  // namespace muster::cli
