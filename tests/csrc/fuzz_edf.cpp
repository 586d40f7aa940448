// A libFuzzer harness: any bytes must be read or refused with InputError. tests/csrc/fuzz builds and runs it.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <pysleep/edf.hpp>
#include <pysleep/simd.hpp>
#include <pysleep/streams.hpp>
#include <utility>

namespace {

void read_file(const std::string& path, unsigned choice) {
  pysleep::Warnings warnings;
  pysleep::read_annotations(path, warnings);
  const pysleep::Header header = pysleep::read_header(path, warnings);
  if (header.channels.empty()) return;

  const auto pick = [&](size_t options) {
    return static_cast<int64_t>(std::exchange(choice, choice / options) % options);
  };
  const auto paths = pysleep::simd_paths();
  pysleep::use_simd_path(paths[pick(paths.size())]);
  const int64_t rates[] = {1, 10, 50, 100};
  pysleep::Signal signal{.channel = pick(header.channels.size()), .step = pick(4) == 0};
  if (pick(2)) signal.reference = pick(header.channels.size());
  if (pick(8)) signal.rate = rates[pick(4)];
  // A file may claim weeks, so read half a minute of it, from its start or up to its end.
  const int64_t start = pick(2) ? 0 : std::max<int64_t>(static_cast<int64_t>(header.duration) - 30, 0);
  const pysleep::ReadOptions options{.epoch_seconds = 1 + pick(3), .threads = 1, .start = start, .stop = start + 30};
  for (const pysleep::Epochs& epochs : pysleep::read_epochs(path, {signal}, warnings, options)) {
    const float* samples = epochs.samples.get();
    if (!std::all_of(samples, samples + epochs.count * epochs.length, [](float x) { return std::isfinite(x); })) {
      std::abort();
    }
  }
}

// The same bytes as floats, gaps and all, in two chunks.
void stream_bytes(const uint8_t* data, size_t size, unsigned choice) {
  std::vector<float> samples(size / sizeof(float));
  std::copy_n(data, samples.size() * sizeof(float), reinterpret_cast<uint8_t*>(samples.data()));
  const pysleep::Channel channel{"x", 1 + choice % 97};
  pysleep::Epocher epocher(channel, 1 + choice / 97 % 12, channel, choice % 5 == 0, 1);
  const size_t cut = choice % (samples.size() + 1);
  epocher.push(std::span(samples).first(cut), samples);
  epocher.push(std::span(samples).subspan(cut));
  epocher.flush();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const int file = memfd_create("recording", 0);
  if (ftruncate(file, 0) != 0 || pwrite(file, data, size, 0) != static_cast<ssize_t>(size)) std::abort();
  unsigned choice = 0;  // what to ask for comes from the input too, so that a finding can be replayed
  for (size_t i = 0; i < std::min<size_t>(size, 1024); ++i) choice = choice * 31 + data[i];
  if (choice % 8 == 0) stream_bytes(data, size, choice / 8);
  try {
    read_file("/proc/self/fd/" + std::to_string(file), choice);
  } catch (const pysleep::InputError&) {
  }
  return 0;
}
