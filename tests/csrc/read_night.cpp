// Reads the file that write_samples.py calls sine.edf, on every vector path, as a file and as a stream.
#include <cmath>
#include <iostream>
#include <numbers>
#include <pysleep/edf.hpp>
#include <pysleep/simd.hpp>
#include <pysleep/streams.hpp>

bool reads_correctly(const char* path) {
  pysleep::Warnings warnings;
  const pysleep::Header header = pysleep::read_header(path, warnings);
  const auto results = pysleep::read_epochs(path, {{.channel = "EEG", .rate = 100}, {.channel = "EEG"}}, warnings);
  const pysleep::Epochs &resampled = results[0], &native = results[1];

  pysleep::Epocher epocher(header.channels[0], 100);
  const pysleep::Epochs streamed = epocher.push({native.samples.get(), size_t(native.count * native.length)});

  bool correct = warnings.empty() && resampled.count == 4 && streamed.count == 3 && resampled.valid[0];
  for (int i = 0; correct && i < 3 * 3000; ++i) {
    const double expected = 200 * std::sin(2 * std::numbers::pi * 1.1 * i / 100);
    correct = std::abs(resampled.samples[i] - expected) < 0.1 && streamed.samples[i] == resampled.samples[i];
  }
  return correct;
}

int main(int count, char** arguments) {
  if (count != 2) return 2;
  for (const std::string& simd_path : pysleep::simd_paths()) {
    pysleep::use_simd_path(simd_path);
    const bool correct = reads_correctly(arguments[1]);
    std::cout << simd_path << (correct ? ": correct\n" : ": WRONG\n");
    if (!correct) return 1;
  }
}
