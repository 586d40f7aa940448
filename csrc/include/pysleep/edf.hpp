// Reads EDF, EDF+C, EDF+D, BDF and BDF+. The functions share no state, and throw InputError for bad input.
#pragma once

#include <chrono>
#include <filesystem>
#include <variant>

#include "pysleep/types.hpp"

namespace pysleep {

// What was repaired or skipped. Each function appends to it.
using Warnings = std::vector<std::string>;

struct Header {
  std::vector<Channel> channels;                       // without annotation signals
  double duration = 0;                                 // elapsed seconds, gaps included
  std::optional<std::chrono::nanoseconds> start_time;  // of the first sample, after midnight
  std::optional<std::chrono::year_month_day> start_date;
  std::vector<std::pair<double, double>> gaps;  // where each starts and stops, in seconds from the first sample
};

struct Annotation {
  double onset;  // seconds from the first sample
  double duration;
  std::string text;
};

// A label, or a position in Header::channels.
using ChannelName = std::variant<std::string, int64_t>;

struct Signal {
  ChannelName channel;
  std::optional<ChannelName> reference = {};  // subtracted from the channel
  std::optional<Fraction> rate = {};          // the channel's own by default
  bool step = false;                          // held or averaged instead of filtered, and may be steady
};

struct ReadOptions {
  Fraction epoch_seconds = 30;
  int threads = 0;                    // 0: as many as help
  Fraction start = 0;                 // seconds from the first sample to the first epoch
  std::optional<Fraction> stop = {};  // seconds; the end of the recording by default
};

Header read_header(const std::filesystem::path& path, Warnings& warnings);

// In order of onset. `records` limits the search to so many from the start of the file.
std::vector<Annotation> read_annotations(const std::filesystem::path& path, Warnings& warnings,
                                         std::optional<int64_t> records = {});

// One result for each of `signals`, all with the same number of epochs.
std::vector<Epochs> read_epochs(const std::filesystem::path& path, const std::vector<Signal>& signals,
                                Warnings& warnings, const ReadOptions& options = {});

}  // namespace pysleep
