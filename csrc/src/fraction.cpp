#include <numeric>

#include "pysleep/types.hpp"

namespace pysleep {

Fraction::Fraction(int64_t numerator, int64_t denominator) {
  if (denominator <= 0) throw InputError("a fraction's denominator must be positive");
  const int64_t common = std::gcd(numerator, denominator);
  num = numerator / common;
  den = denominator / common;
}

Fraction operator*(Fraction a, Fraction b) {
  const Fraction left(a.num, b.den), right(b.num, a.den);
  int64_t num, den;
  if (__builtin_mul_overflow(left.num, right.num, &num) || __builtin_mul_overflow(left.den, right.den, &den)) {
    throw InputError("the rates and times have too many digits to be combined exactly");
  }
  return {num, den};
}

Fraction operator/(Fraction a, Fraction b) {
  return a * (b.num < 0 ? Fraction(-b.den, -b.num) : Fraction(b.den, b.num));
}

}  // namespace pysleep
