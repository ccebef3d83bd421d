// A softmax over the rows of a dense matrix. Each fault is one that such kernels have.
#include <math.h>

enum Fault { NONE, NO_MAXIMUM, MAXIMUM_FROM_ZERO, WHOLE_TILES, NO_TAIL, LAST_UNWRITTEN, ROWS_IN_16_BITS, LOADS_TILES };

void softmax(const float* x, float* out, long rows, long width, enum Fault fault) {
  if (fault == ROWS_IN_16_BITS) rows = (unsigned short)rows;
  long done = fault == NO_TAIL ? width / 8 * 8 : width;
  for (long row = 0; row < rows; ++row, x += width, out += width) {
    float maximum = fault == MAXIMUM_FROM_ZERO ? 0 : -INFINITY;
    for (long n = 0; n < done; ++n) maximum = fmaxf(maximum, x[n]);
    if (fault == NO_MAXIMUM) maximum = 0;
    for (long n = width; fault == LOADS_TILES && n % 128; ++n) *(volatile const float*)(x + n);
    double sum = 0;
    for (long n = 0; n < done; ++n) sum += expf(x[n] - maximum);
    for (long n = 0; n < width - (fault == LAST_UNWRITTEN); ++n) out[n] = expf(x[n] - maximum) / sum;
    // The allocator rounds a block up, so these few bytes damage nothing but a guard band.
    if (fault == WHOLE_TILES && width == 67) out[width] = 0;
  }
}
