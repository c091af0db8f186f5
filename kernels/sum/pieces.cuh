#include "sum/result.cuh"

// The elements that add up to one element of out, which is (outer, pieces, inner).
struct Piece {
  long long start, end;

  __device__ Piece(long long result, long long length, long long inner, long long piece) {
    const long long pieces = (length + piece - 1) / piece, index = result / inner, top = index % pieces * piece;
    start = (index / pieces * length + top) * inner + result % inner;
    end = start + min(piece, length - top) * inner;
  }
};
