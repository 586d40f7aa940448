#include "selection.hpp"

#include <algorithm>
#include <iomanip>
#include <set>

#include "text.hpp"

namespace pysleep {
namespace {

const StoredChannel& find_channel(const Layout& layout, const ChannelName& name) {
  if (const int64_t* position = std::get_if<int64_t>(&name)) {
    if (*position < 0 || *position >= std::ssize(layout.channels)) {
      refuse("there is no channel at position ", *position, "; they run from 0 to ", layout.channels.size() - 1);
    }
    return layout.channels[*position];
  }
  const std::string& label = std::get<std::string>(name);
  for (const StoredChannel& stored : layout.channels) {
    if (stored.channel.label == trim(label)) return stored;
  }
  std::string labels;
  for (const StoredChannel& stored : layout.channels) {
    labels += (labels.empty() ? "'" : ", '") + stored.channel.label + "'";
  }
  refuse("there is no channel '", label, "'; the file has ", labels);
}

bool is_usable(const StoredChannel& stored) { return stored.has_range() && stored.slot.samples > 0; }

Feed feed_of(const StoredChannel& stored) {
  return {stored.slot, {static_cast<float>(stored.offset()), static_cast<float>(stored.scaled_gain())}};
}

// The channel with its limits as they decode, rounding and all, so that samples at a limit equal it.
Channel as_decoded(const StoredChannel& stored) {
  Channel channel = stored.channel;
  const Scaling scaling = feed_of(stored).scaling;
  const auto decode = [&](double digital) {
    return (digital + scaling.offset) * scaling.gain / microvolts_per_unit(channel.unit).value_or(1);
  };
  channel.physical_min = decode(stored.digital_min);
  channel.physical_max = decode(stored.digital_max);
  return channel;
}

// The median peak-to-peak amplitude of a few short stretches that are not flat.
std::optional<float> typical_amplitude(const File& file, const Layout& layout, const Feed& feed) {
  constexpr int64_t kStretches = 5;
  const int64_t samples = std::min<int64_t>(feed.slot.samples, 1024);
  std::vector<char> bytes(samples * layout.sample_bytes + kSlack);
  std::vector<float> values(samples + kSlack), amplitudes;
  for (int64_t stretch = 0; stretch < kStretches; ++stretch) {
    const int64_t record = layout.records * (2 * stretch + 1) / (2 * kStretches);
    file.read(layout.record_offset(record) + feed.slot.offset, samples * layout.sample_bytes, bytes.data());
    active_kernels().decode({bytes.data(), layout.sample_bytes, samples, 1, 0}, feed.scaling, values.data());
    const auto [least, most] = std::minmax_element(values.begin(), values.begin() + samples);
    if (*most > *least) amplitudes.push_back(*most - *least);
  }
  if (amplitudes.empty()) return {};
  std::sort(amplitudes.begin(), amplitudes.end());
  return amplitudes[amplitudes.size() / 2];
}

void warn_of_amplitude(const File& file, const Layout& layout, const StoredChannel& stored, Warnings& warnings) {
  // Slower voltages come from belts and other transducers, which have no natural size.
  constexpr double kLeastRate = 50, kLeastMicrovolts = 0.3, kMostMicrovolts = 20'000;
  if (stored.channel.rate.value() < kLeastRate) return;
  const auto amplitude = typical_amplitude(file, layout, feed_of(stored));
  if (!amplitude || (*amplitude >= kLeastMicrovolts && *amplitude <= kMostMicrovolts)) return;
  warnings.push_back(message("the amplitude of '", stored.channel.label, "', ", std::setprecision(3), *amplitude,
                             " uV from peak to peak, is implausible for EEG, EOG, EMG or ECG: is its unit really '",
                             stored.channel.unit, "'? Nothing was rescaled"));
}

void warn_of_channel(const File& file, const Layout& layout, const StoredChannel& stored, bool step,
                     Warnings& warnings) {
  const Channel& channel = stored.channel;
  const auto warn = [&](const auto&... parts) { warnings.push_back(message("'", channel.label, "' ", parts...)); };
  const auto namesakes = std::count_if(layout.channels.begin(), layout.channels.end(), [&](const StoredChannel& other) {
    return other.channel.label == channel.label;
  });
  if (namesakes > 1) warn("is the label of ", namesakes, " channels; it picks the first, and a position picks any");

  if (stored.slot.samples == 0) {
    warn("has 0 samples per record, so all its epochs are invalid");
  } else if (!stored.has_range()) {
    warn("has an empty ", stored.digital_min == stored.digital_max ? "digital" : "physical",
         " range, so all its epochs are invalid");
  } else if (microvolts_per_unit(channel.unit)) {
    if (!step) warn_of_amplitude(file, layout, stored, warnings);
  } else if (channel.unit.empty()) {
    warn("has no unit, so its values are unscaled");
  } else if (to_lower(channel.unit).ends_with('v')) {
    warn("has the unknown unit '", channel.unit, "', so its values are unscaled");
  }
}

void add_jobs(const StoredChannel& channel, const StoredChannel* reference, Request request, size_t signal,
              Filters& filters, Selection& selection) {
  request.channel = as_decoded(channel);
  if (reference) request.reference = as_decoded(*reference);
  const std::vector<Plan> plans = make_plans(request, filters);
  Job& job = selection.jobs.emplace_back(Job{plans.front(), channel.channel.rate, feed_of(channel), {}, signal});
  if (job.plan.reference) job.reference = feed_of(*reference);
  if (plans.size() == 2) {
    selection.jobs.push_back(
        {plans.back(), reference->channel.rate, feed_of(*reference), {}, selection.lengths.size()});
    selection.lengths.push_back(plans.back().length);
    selection.owners.push_back(signal);
  }
}

}  // namespace

Selection select_signals(const File& file, const Layout& layout, const std::vector<Signal>& signals,
                         const ReadOptions& options, Warnings& warnings) {
  Selection selection;
  selection.lengths.resize(signals.size());
  Filters filters;
  std::set<const StoredChannel*> checked;
  for (size_t index = 0; index < signals.size(); ++index) {
    const Signal& signal = signals[index];
    const StoredChannel& channel = find_channel(layout, signal.channel);
    const StoredChannel* reference = signal.reference ? &find_channel(layout, *signal.reference) : nullptr;
    for (const StoredChannel* stored : {&channel, reference}) {
      if (stored && !stored->fault.empty()) refuse(stored->fault);
    }
    naming("signal '" + channel.channel.label + "'", [&] {
      for (const StoredChannel* stored : {&channel, reference}) {
        if (stored && checked.insert(stored).second) warn_of_channel(file, layout, *stored, signal.step, warnings);
      }
      const Request request{channel.channel, {}, signal.rate, signal.step, options.epoch_seconds, options.start};
      selection.lengths[index] = request.length();
      if (is_usable(channel) && (!reference || is_usable(*reference))) {
        add_jobs(channel, reference, request, index, filters, selection);
      }
    });
  }
  return selection;
}

}  // namespace pysleep
