// Factors a number with arithmetic that puts every intermediate result in a new block, as cfrac does:
// millions of tiny, short-lived allocations, and little else. The method is Pollard's rho.
#include "sample.h"

// Little-endian in base 2^16, without leading zeros. Operations free the arguments marked "used".
typedef struct {
    size_t length;
    uint16_t digits[];
} Number;

static Number* make(size_t length) {
    Number* number = must(malloc(sizeof(Number) + length * sizeof(uint16_t)));
    number->length = length;
    return number;
}

static Number* trimmed(Number* number) {
    while (number->length > 0 && number->digits[number->length - 1] == 0) --number->length;
    return number;
}

static uint32_t digit(const Number* number, size_t place) {
    return place < number->length ? number->digits[place] : 0;
}

static Number* fromInteger(uint64_t value) {
    Number* number = make(4);
    for (size_t i = 0; i < 4; ++i) number->digits[i] = (uint16_t)(value >> (16 * i));
    return trimmed(number);
}

static uint64_t toInteger(const Number* number) {
    uint64_t value = 0;
    for (size_t i = number->length; i-- > 0;) value = value << 16 | number->digits[i];
    return value;
}

static int isLess(const Number* a, const Number* b) {
    if (a->length != b->length) return a->length < b->length;
    size_t i = a->length;
    while (i > 0 && a->digits[i - 1] == b->digits[i - 1]) --i;
    return i > 0 && a->digits[i - 1] < b->digits[i - 1];
}

// used + sign * other, which must not be negative.
static Number* combine(Number* used, int sign, const Number* other) {
    Number* result = make((used->length > other->length ? used->length : other->length) + 1);
    int32_t carry = 0;
    for (size_t i = 0; i < result->length; ++i) {
        carry += (int32_t)digit(used, i) + sign * (int32_t)digit(other, i);
        result->digits[i] = (uint16_t)carry;
        carry >>= 16;
    }
    free(used);
    return trimmed(result);
}

static Number* addModulo(Number* used, const Number* other, const Number* modulus) {
    Number* sum = combine(used, 1, other);
    return isLess(sum, modulus) ? sum : combine(sum, -1, modulus);
}

// used * used + increment, by doubling and adding.
static Number* step(Number* used, const Number* increment, const Number* modulus) {
    Number* result = make(0);
    for (size_t bit = 16 * used->length; bit-- > 0;) {
        result = addModulo(result, result, modulus);
        if (used->digits[bit / 16] >> (bit % 16) & 1) result = addModulo(result, used, modulus);
    }
    free(used);
    return addModulo(result, increment, modulus);
}

static uint64_t commonDivisor(uint64_t a, uint64_t b) {
    return b == 0 ? a : commonDivisor(b, a % b);
}

// A divisor above 1, which is the number itself if this increment was unlucky or there is no other.
static uint64_t findDivisor(uint64_t value, uint64_t incrementValue) {
    Number* modulus = fromInteger(value);
    Number* increment = fromInteger(incrementValue % value);
    Number* slow = make(0);
    Number* fast = make(0);
    uint64_t divisor = 1;
    while (divisor == 1) {
        slow = step(slow, increment, modulus);
        fast = step(step(fast, increment, modulus), increment, modulus);
        const uint64_t a = toInteger(slow);
        const uint64_t b = toInteger(fast);
        divisor = commonDivisor(value, a > b ? a - b : b - a);
    }
    free(fast);
    free(slow);
    free(increment);
    free(modulus);
    return divisor;
}

int main(int argc, char** argv) {
    const uint64_t value = argument((Arguments){argc, argv, "[NUMBER]"}, 1, 4611685846628697223);
    uint64_t divisor = value;
    for (uint64_t increment = 1; value > 1 && divisor == value && increment <= 5; ++increment)
        divisor = findDivisor(value, increment);
    printf("%lu = %lu * %lu\n", value, divisor, value / divisor);
    return 0;
}
