//===- cub.cu - The timed operations, by CUB ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The loop is that of cases.py. CUB's reductions leave their result in lane 0
// only, and only the workgroup's are charged for a broadcast.
//
//===----------------------------------------------------------------------===//

#include <cub/block/block_reduce.cuh>
#include <cub/warp/warp_exchange.cuh>
#include <cub/warp/warp_merge_sort.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>
#include <cuda/functional>

constexpr int kBlock = 256, kWarp = 32;

template <typename T, int N, typename Op>
__device__ void repeat(const T *in, T *out, int rounds, Op op) {
  size_t at = size_t(blockIdx.x * blockDim.x + threadIdx.x) * N;
  T first[N], x[N];
  for (int n = 0; n < N; ++n)
    x[n] = first[n] = in[at + n];
  for (int round = 0; round < rounds; ++round) {
    op(x);
    for (int n = 0; n < N; ++n)
      x[n] += first[n];
  }
  for (int n = 0; n < N; ++n)
    out[at + n] = x[n];
}

template <typename Collective, int Lanes = kWarp>
__device__ Collective create() {
  __shared__ typename Collective::TempStorage storage[kBlock / Lanes];
  return Collective(storage[threadIdx.x / Lanes]);
}

#define KERNEL(NAME, T, N, ...)                                                \
  extern "C" __global__ void NAME##_kernel(const T *in, T *out, int rounds) {  \
    repeat<T, N>(in, out, rounds, [](T(&x)[N]) { __VA_ARGS__; });              \
  }

using Reduce = cub::WarpReduce<float>;
using Pair = cub::KeyValuePair<int, float>;
using Less = cuda::std::less<int>;

KERNEL(sum, float, 1, x[0] = create<Reduce>().Sum(x[0]))
KERNEL(scan, float, 1, create<cub::WarpScan<float>>().InclusiveSum(x[0], x[0]))
KERNEL(max, float, 1, x[0] = create<Reduce>().Reduce(x[0], cuda::maximum<>()))
KERNEL(sum8, float, 8,
       for (float &value : x) value = create<Reduce>().Sum(value))
KERNEL(argmax, float, 1,
       Pair best = create<cub::WarpReduce<Pair>>().Reduce(
           Pair(threadIdx.x % kWarp, x[0]), cub::ArgMax());
       x[0] = __int_as_float(__float_as_int(best.value) ^ best.key))
KERNEL(sum64, long long, 1,
       x[0] = create<cub::WarpReduce<long long>>().Sum(x[0]))
KERNEL(sort_merge, int, 1, create<cub::WarpMergeSort<int, 1>>().Sort(x, Less()))

template <cub::BlockReduceAlgorithm Algorithm>
__device__ float sumBlock(float own) {
  __shared__ float total;
  own = create<cub::BlockReduce<float, kBlock, Algorithm>, kBlock>().Sum(own);
  if (threadIdx.x == 0)
    total = own;
  __syncthreads();
  return total;
}

KERNEL(block_sum, float, 1,
       x[0] = sumBlock<cub::BLOCK_REDUCE_WARP_REDUCTIONS>(x[0]))
KERNEL(block_sum_raking, float, 1,
       x[0] = sumBlock<cub::BLOCK_REDUCE_RAKING>(x[0]))

#if __has_include(<cub/warp/warp_reduce_batched.cuh>)
#include <cub/warp/warp_reduce_batched.cuh>
using Batched = cub::WarpReduceBatched<float, 8>;
KERNEL(sum8_batched, float, 8, float own = create<Batched>().Sum(x);
       for (int n = 0; n < 8; ++n) x[n] = __shfl_sync(~0U, own, n))
KERNEL(sum8_one_batched, float, 8, float own = create<Batched>().Sum(x);
       for (float &value : x) value = own)
#endif

#if __has_include(<cub/warp/warp_bitonic_sort.cuh>)
#include <cub/warp/warp_bitonic_sort.cuh>
KERNEL(sort_bitonic, int, 1,
       create<cub::detail::WarpBitonicSort<int, 1>>().Sort(x, Less()))
#endif

template <int Lanes, cub::WarpExchangeAlgorithm Algorithm, int N>
__device__ void exchange(float (&x)[N]) {
  create<cub::WarpExchange<float, N, Lanes, Algorithm>, Lanes>()
      .BlockedToStriped(x, x);
  // Shared memory may not be written again until all lanes have read it.
  if (Algorithm == cub::WARP_EXCHANGE_SMEM)
    __syncwarp();
}

#define SHARED(LANES, N)                                                       \
  KERNEL(relayout##LANES##x##N##_shared, float, N,                             \
         exchange<LANES, cub::WARP_EXCHANGE_SMEM>(x))
// CUB's shuffle algorithm takes squares only.
#define BOTH(N)                                                                \
  SHARED(N, N)                                                                 \
  KERNEL(relayout##N##x##N##_shuffle, float, N,                                \
         exchange<N, cub::WARP_EXCHANGE_SHUFFLE>(x))

BOTH(4)
BOTH(8)
BOTH(16)
BOTH(32)
SHARED(32, 4)
SHARED(32, 8)

extern "C" __global__ void version(int *out) { *out = CUB_VERSION; }
