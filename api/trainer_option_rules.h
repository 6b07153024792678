// What the trainer's options mean together: defaults that follow from others, contradictions, and options that have no
// effect.
#pragma once

#include <map>
#include <set>
#include <string>

#include "api/trainer_options.h"
#include "common/text.h"

namespace muster::api {

// The options while they are parsed, with what is known of how they were written.
struct OptionDraft {
  const std::string& pathPrefix;
  Findings& findings;
  TrainerOptions options;
  std::map<std::string, std::string> spellings;  // Of each option that is given.
  std::set<std::string> doubtful;                // Unreadable, or probably meant by a misspelt name.

  bool given(const std::string& name) const { return spellings.contains(name); }
  // Rules ask these two so that one mistake is not reported again as something else.
  bool uncertain(const std::string& name) const { return doubtful.contains(name); }
  bool attempted(const std::string& name) const { return given(name) || uncertain(name); }

  std::string spelling(const std::string& name) const { return given(name) ? spellings.at(name) : name; }
  void faultAt(const std::string& key, std::string message) {
    findings.fault(pathPrefix + abbreviate(key, 80), std::move(message));
  }
  void fault(const std::string& name, std::string message) { faultAt(spelling(name), std::move(message)); }
  void warn(const std::string& name, std::string message) {
    findings.warn(pathPrefix + spelling(name), std::move(message));
  }
  // A fault that leaves the option's value in doubt.
  void reject(const std::string& name, std::string message) {
    doubtful.insert(name);
    fault(name, std::move(message));
  }
};

inline std::string shown(const Json& value) { return abbreviate(toText(value), 80); }

void applyRules(OptionDraft& draft);

// The part of the rules that is about lr_scheduler_type and lr_scheduler_kwargs.
void checkSchedule(OptionDraft& draft);

}  // namespace muster::api
