// pysleep._core, which pysleep/io/ wraps. Arrays are handed over without a copy, and the GIL is released while the
// library works.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <mutex>

#include "pysleep/edf.hpp"
#include "pysleep/simd.hpp"
#include "pysleep/streams.hpp"
#include "src/biquads.hpp"

namespace nb = nanobind;
using namespace nb::literals;
using namespace pysleep;

// A Fraction crosses as (numerator, denominator).
template <>
struct nb::detail::type_caster<Fraction> {
  NB_TYPE_CASTER(Fraction, const_name("tuple[int, int]"))

  bool from_python(handle source, uint32_t, cleanup_list*) noexcept {
    std::pair<int64_t, int64_t> parts;
    if (!try_cast(source, parts) || parts.second <= 0) return false;
    value = Fraction(parts.first, parts.second);
    return true;
  }

  static handle from_cpp(Fraction fraction, rv_policy, cleanup_list*) {
    return make_tuple(fraction.num, fraction.den).release();
  }
};

namespace {

using Chunk = nb::ndarray<const float, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using ChannelFields = std::tuple<std::string, Fraction, std::string, double, double>;
using SignalFields = std::tuple<ChannelName, std::optional<ChannelName>, std::optional<Fraction>, bool>;

std::span<const float> span_of(const Chunk& chunk) { return {chunk.data(), chunk.size()}; }

Channel channel_of(const ChannelFields& fields) {
  const auto& [label, rate, unit, physical_min, physical_max] = fields;
  return {label, rate, unit, physical_min, physical_max};
}

template <class Action>
auto without_gil(Action action) {
  nb::gil_scoped_release released;
  return action();
}

// Moves `value` to the heap, where it lives as long as the capsule.
template <class T>
std::pair<T*, nb::capsule> keep(T value) {
  T* kept = new T(std::move(value));
  return {kept, nb::capsule(kept, [](void* pointer) noexcept { delete static_cast<T*>(pointer); })};
}

nb::object to_python(std::vector<float> samples) {
  const auto [kept, owner] = keep(std::move(samples));
  return nb::ndarray<nb::numpy, float, nb::ndim<1>>(kept->data(), {kept->size()}, owner).cast();
}

nb::object to_python(Epochs epochs) {
  const size_t count = epochs.count, length = epochs.length;
  const auto [samples, samples_owner] = keep(std::move(epochs.samples));
  const auto [valid, valid_owner] = keep(std::move(epochs.valid));
  return nb::make_tuple(nb::ndarray<nb::numpy, float, nb::ndim<2>>(samples->get(), {count, length}, samples_owner),
                        nb::ndarray<nb::numpy, bool, nb::ndim<1>>(valid->data(), {count}, valid_owner));
}

nb::tuple header_fields(const std::filesystem::path& path) {
  Warnings warnings;
  const Header header = without_gil([&] { return read_header(path, warnings); });
  std::vector<ChannelFields> channels;
  for (const Channel& c : header.channels)
    channels.emplace_back(c.label, c.rate, c.unit, c.physical_min, c.physical_max);
  std::optional<int64_t> nanoseconds;
  if (header.start_time) nanoseconds = header.start_time->count();
  std::optional<std::tuple<int, unsigned, unsigned>> date;
  if (const auto& day = header.start_date) date.emplace(int(day->year()), unsigned(day->month()), unsigned(day->day()));
  return nb::make_tuple(channels, header.duration, nanoseconds, date, header.gaps, warnings);
}

nb::tuple annotation_fields(const std::filesystem::path& path, std::optional<int64_t> records) {
  Warnings warnings;
  nb::list annotations;
  for (const Annotation& annotation : without_gil([&] { return read_annotations(path, warnings, records); })) {
    annotations.append(nb::make_tuple(annotation.onset, annotation.duration, annotation.text));
  }
  return nb::make_tuple(annotations, warnings);
}

nb::tuple epoch_arrays(const std::filesystem::path& path, const std::vector<SignalFields>& fields,
                       Fraction epoch_seconds, int threads, Fraction start, std::optional<Fraction> stop) {
  std::vector<Signal> signals;
  for (const auto& [channel, reference, rate, step] : fields) signals.push_back({channel, reference, rate, step});
  Warnings warnings;
  const ReadOptions options{epoch_seconds, threads, start, stop};
  nb::list arrays;
  for (Epochs& epochs : without_gil([&] { return read_epochs(path, signals, warnings, options); })) {
    arrays.append(to_python(std::move(epochs)));
  }
  return nb::make_tuple(arrays, warnings);
}

nb::object half_bits(Chunk samples) {
  const auto [bits, owner] = keep(std::make_unique_for_overwrite<uint16_t[]>(samples.size()));
  nb::ndarray<nb::numpy, uint16_t, nb::ndim<1>> array(bits->get(), {samples.size()}, owner);
  without_gil([&] { to_half(span_of(samples), array.data()); });
  return array.cast();
}

void biquads(nb::ndarray<const double, nb::shape<2, 6>, nb::c_contig, nb::device::cpu> sections,
             nb::ndarray<double, nb::shape<2, 2>, nb::c_contig, nb::device::cpu> state, Chunk samples,
             nb::ndarray<float, nb::ndim<1>, nb::c_contig, nb::device::cpu> out) {
  if (out.size() != samples.size()) throw nb::value_error("out must be as long as samples");
  const std::span<const double, 12> coefficients(sections.data(), 12);
  without_gil([&] { run_biquads(coefficients, std::span<double, 4>(state.data(), 4), span_of(samples), out.data()); });
}

// Without the GIL, two Python threads could be inside one stream at once.
template <class Stream>
struct Locked {
  template <class Action>
  nb::object run(Action action) {
    return to_python(without_gil([&] {
      const std::lock_guard lock(mutex);
      return action(stream);
    }));
  }

  Stream stream;
  std::mutex mutex = {};
};

template <class Stream>
nb::class_<Locked<Stream>> bind_stream(nb::module_& module, const char* name) {
  return nb::class_<Locked<Stream>>(module, name)
      .def("flush", [](Locked<Stream>& self) { return self.run([](Stream& stream) { return stream.flush(); }); })
      .def_prop_ro("tail_seconds", [](const Locked<Stream>& self) { return self.stream.tail_seconds(); });
}

void raise_input_error(const std::exception_ptr& exception, void*) {
  try {
    std::rethrow_exception(exception);
  } catch (const InputError& error) {
    PyErr_SetString(nb::module_::import_("pysleep.errors").attr("InputError").ptr(), error.what());
  }
}

}  // namespace

NB_MODULE(_core, module) {
  nb::set_leak_warnings(false);  // a stream that is still alive at exit is no leak
  nb::register_exception_translator(raise_input_error);
  module.def("read_header", header_fields, "path"_a);
  module.def("read_annotations", annotation_fields, "path"_a, "records"_a = nb::none());
  module.def("read_epochs", epoch_arrays, "path"_a, "signals"_a, "epoch_seconds"_a, "threads"_a, "start"_a,
             "stop"_a.none());
  module.def("microvolts_per_unit", microvolts_per_unit, "unit"_a);
  module.def("half_bits", half_bits, "samples"_a);
  module.def("biquads", biquads, "sections"_a, "state"_a.noconvert(), "samples"_a, "out"_a.noconvert());
  module.def("simd_paths", simd_paths);
  module.def("use_simd_path", use_simd_path, "name"_a);

  bind_stream<Resampler>(module, "Resampler")
      .def("__init__", [](Locked<Resampler>* self, Fraction rate_in,
                          Fraction rate_out) { new (self) Locked<Resampler>{Resampler(rate_in, rate_out)}; })
      .def("push", [](Locked<Resampler>& self, Chunk chunk) {
        return self.run([&](Resampler& stream) { return stream.push(span_of(chunk)); });
      });

  bind_stream<Epocher>(module, "Epocher")
      .def(
          "__init__",
          [](Locked<Epocher>* self, const ChannelFields& channel, std::optional<Fraction> rate,
             const std::optional<ChannelFields>& reference, bool step, Fraction epoch_seconds) {
            const auto second = reference ? std::optional(channel_of(*reference)) : std::nullopt;
            new (self) Locked<Epocher>{Epocher(channel_of(channel), rate, second, step, epoch_seconds)};
          },
          "channel"_a, "rate"_a.none(), "reference"_a.none(), "step"_a, "epoch_seconds"_a)
      .def("push", [](Locked<Epocher>& self, Chunk samples, Chunk reference) {
        return self.run([&](Epocher& stream) { return stream.push(span_of(samples), span_of(reference)); });
      });
}
