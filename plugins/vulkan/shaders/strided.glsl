// For a kernel with one lane for each element, on up to four inputs that lie in any way.

struct Walk {
  int count;
  int rank;
  int result_start;
  ivec4 starts;
  ivec4 sizes[8];    // from the innermost dim outwards: its size, and the result's stride
  ivec4 strides[8];  // of the inputs
};

// Declares where an element lies in the inputs and in the result. A function would copy the whole walk.
#define LOCATE(walk, element, places, place)           \
  ivec4 places = walk.starts;                          \
  int place = walk.result_start;                       \
  for (int dim = 0, rest = element; dim < walk.rank; ++dim) { \
    const int outer = rest / walk.sizes[dim].x;        \
    const int index = rest - outer * walk.sizes[dim].x; \
    places += index * walk.strides[dim];               \
    place += index * walk.sizes[dim].y;                \
    rest = outer;                                      \
  }
