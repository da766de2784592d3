//===- Control.cpp - Options and counters ---------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Control.h"

#include "Simulator/Driver/Driver.h"

#include <charconv>
#include <fstream>

namespace ptxsim {

static constexpr Chip kChips[] = {
    {"sm_90", "H100", 90, 132, 227 * 1024, 2048},
    {"sm_90a", "H100", 90, 132, 227 * 1024, 2048},
    {"sm_80", "A100", 80, 108, 163 * 1024, 2048},
    {"sm_86", "A40", 86, 84, 99 * 1024, 1536},
    {"sm_89", "L40", 89, 142, 99 * 1024, 1536},
    {"sm_100", "B200", 100, 148, 227 * 1024, 2048},
    {"sm_120", "RTX 5090", 120, 170, 99 * 1024, 1536}};

Driver::Driver() : options{kChips} {
  for (const char *name : {"CHIP", "CARD", "SANITIZE", "SEED", "DEVICES",
                           "SERIAL", "PROFILE", "DRIVER"}) {
    std::string variable = std::string("PLUCK_SIM_") + name;
    const char *value = std::getenv(variable.c_str());
    if (value && *value && !setOption(name, value))
      badOption = concat(variable, " cannot be '", value, "'");
  }
}

bool Driver::setOption(std::string_view name, const std::string &value) {
  if (name == "PROFILE") {
    options.profilePath = value;
    return value.empty() || std::ofstream(value, std::ios::app).good();
  }
  if (name == "CARD") {
    const Card *card = findCard(value);
    options.card = card ? card : options.card;
    return card;
  }
  if (name == "CHIP") {
    const Chip *chip = std::ranges::find(kChips, value, &Chip::target);
    options.chip = chip == std::end(kChips) ? options.chip : chip;
    return chip != std::end(kChips);
  }
  uint64_t number = 0;
  auto [end, error] =
      std::from_chars(value.data(), value.data() + value.size(), number);
  if (error != std::errc() || end != value.data() + value.size())
    return false;
  if (name == "SEED")
    options.seed = number;
  else if (name == "SANITIZE" && number <= 1)
    options.sanitizes = number;
  else if (name == "SERIAL" && number <= 1)
    options.isSerial = number;
  else if (name == "DEVICES" && number >= 1 && number <= 64)
    options.devices = static_cast<int>(number);
  else if (name == "DRIVER" && number >= 12000 && number <= CUDA_VERSION)
    options.driverVersion = static_cast<int>(number);
  else
    return false;
  return true;
}

Driver &getDriver() {
  // Never destroyed: programs free device memory from their own destructors.
  static auto *driver = new Driver;
  return *driver;
}

const Chip &getEstimatedChip() { return kChips[0]; }

void logTransfer(const char *kind, uint64_t bytes) {
  appendToLog(concat(
      R"({"kind": ")", kind, R"(", "global_bytes": )", bytes,
      Estimate::ofTransfer(*getDriver().options.card, bytes).describe(), "}"));
}

void appendToLog(std::string entry) {
  // A program that never takes the log must not fill the memory with it.
  std::vector<std::string> &log = getDriver().log;
  if (log.size() < 100000)
    log.push_back(std::move(entry));
}

} // namespace ptxsim

using namespace ptxsim;

int ptxsimSetOption(const char *name, const char *value) {
  std::lock_guard lock(getDriver().mutex);
  return getDriver().setOption(name, value) ? 0 : 1;
}

const char *ptxsimTakeLog() {
  std::lock_guard lock(getDriver().mutex);
  static std::string text;
  text = "[";
  for (const std::string &entry : std::exchange(getDriver().log, {}))
    text += (text.size() > 1 ? ",\n" : "") + entry;
  text += "]";
  return text.c_str();
}

const char *ptxsimGetDefect() {
  const char *report = "";
  guard([&] {
    if (const std::optional<Error> &defect = getContext().defect)
      report = defect->what();
  });
  return report;
}
