// The number types. The source is compiled once for each dtype, with VALUE defined as Half, float
// or double. It includes no header, so that NVRTC alone can compile it.

struct Half {
    unsigned short bits;

    Half() = default;

    __device__ explicit Half(float value) {
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    }

    __device__ operator float() const {
        float value;
        asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
        return value;
    }
};

template <typename Stored>
struct Arithmetic {
    using Type = float;
    static constexpr float SMALLEST_NORMAL = 0x1p-126f;
};

template <>
struct Arithmetic<double> {
    using Type = double;
    static constexpr double SMALLEST_NORMAL = 0x1p-1022;
};

using Value = VALUE;                   // What the arrays hold.
using Real = Arithmetic<Value>::Type;  // What it is computed in. Most GPUs are slow in double.
using Index = long long;               // An array may have more than 2^31 elements.
