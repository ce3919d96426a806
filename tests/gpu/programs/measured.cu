/* Kernels whose counters and hottest lines are known. */
#include "common.h"

#include <mma.h>
#include <thread>

constexpr size_t COPIED = 1 << 30;
/* Each matrix has a part of its own, which the copy has long since pushed out of the cache. */
constexpr size_t PART = COPIED / 16;
constexpr int SIDE = 1024, TILES = 4096, THREADS = 8;

extern "C" __global__ void copy_bytes(uint4 *to, const uint4 *from)
{
	int i = blockIdx.x * blockDim.x + threadIdx.x;

	to[i] = from[i];
}

template <typename T> __global__ void product(T *c, const T *a, const T *b)
{
	int row = blockIdx.y * 16 + threadIdx.y, column = blockIdx.x * 16 + threadIdx.x;
	T sum = 0;

	for (int k = 0; k < SIDE; k++)
		sum += a[row * SIDE + k] * b[k * SIDE + column];
	c[row * SIDE + column] = sum;
}

/* Each warp multiplies SIDE pairs of 16 by 16 tiles. */
extern "C" __global__ void tiles(float *c, const half *a)
{
	using namespace nvcuda::wmma;
	fragment<matrix_a, 16, 16, 16, half, row_major> left;
	fragment<matrix_b, 16, 16, 16, half, col_major> right;
	fragment<accumulator, 16, 16, 16, float> sum;

	fill_fragment(sum, 0);
	load_matrix_sync(left, a + blockIdx.x * 256, 16);
	load_matrix_sync(right, a + blockIdx.x * 256, 16);
	for (int k = 0; k < SIDE; k++)
		mma_sync(sum, left, right, sum);
	store_matrix_sync(c + blockIdx.x * 256, sum, 16, mem_row_major);
}

extern "C" __global__ void planted(unsigned *data, unsigned rounds)
{
	int i = blockIdx.x * blockDim.x + threadIdx.x;
	unsigned value = data[i];

	for (unsigned round = 0; round < rounds; round++) {
		value = value * 31 + round;
		value += 4000000007u % (value | 1) % (round | 3) % (value >> 9 | 5); /* SLOW */
		value ^= value >> 3;
	}
	data[i] = value;
}

static void known()
{
	char *from, *to;

	CHECK(cudaMalloc(&from, COPIED));
	CHECK(cudaMalloc(&to, COPIED));
	CHECK(cudaMemset(from, 0x3c, COPIED));
	copy_bytes<<<COPIED / sizeof(uint4) / BLOCK, BLOCK>>>((uint4 *)to, (uint4 *)from);
	dim3 grid(SIDE / 16, SIDE / 16), block(16, 16);

	product<<<grid, block>>>((float *)to, (float *)from, (float *)(from + PART));
	product<<<grid, block>>>((double *)to, (double *)(from + 2 * PART),
				 (double *)(from + 3 * PART));
	tiles<<<TILES, 32>>>((float *)to, (half *)from);
	show((unsigned *)to);
}

/* Launches 0 to 5 take turns, 6 is a graph of two kernels, and 7 follows. */
static void sequence()
{
	unsigned *data = upload(1), *other = upload(2);
	cudaStream_t stream;
	cudaGraph_t graph;
	cudaGraphExec_t ready;

	CHECK(cudaStreamCreate(&stream));
	for (unsigned i = 0; i < 3; i++) {
		mix<<<GRID, BLOCK, 0, stream>>>(data, i);
		combine<<<GRID, BLOCK, 0, stream>>>(other, data);
	}
	CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
	mix<<<GRID / 2, BLOCK, 0, stream>>>(data, 7);
	mix<<<GRID / 4, BLOCK, 0, stream>>>(data, 8);
	CHECK(cudaStreamEndCapture(stream, &graph));
	CHECK(cudaGraphInstantiate(&ready, graph));
	CHECK(cudaGraphLaunch(ready, stream));
	combine<<<GRID, BLOCK, 0, stream>>>(other, data);
	show(other);
}

/* Thread t launches t + 1 blocks. */
static void on_threads(int launches, unsigned rounds)
{
	std::vector<std::thread> threads;
	std::vector<unsigned *> data;

	for (int t = 0; t < THREADS; t++)
		data.push_back(upload(t));
	for (int t = 0; t < THREADS; t++)
		threads.emplace_back([=] {
			for (int i = 0; i < launches; i++)
				planted<<<t + 1, BLOCK, 0, cudaStreamPerThread>>>(data[t], rounds);
			CHECK(cudaStreamSynchronize(cudaStreamPerThread));
		});
	for (int t = 0; t < THREADS; t++) {
		threads[t].join();
		show(data[t]);
	}
}

static void slow_line()
{
	unsigned *data = upload(1);

	planted<<<GRID, BLOCK>>>(data, 100000);
	for (unsigned i = 0; i < 2000; i++)
		mix<<<GRID, BLOCK>>>(data, i);
	show(data);
}

static void reset()
{
	slow_line();
	CHECK(cudaDeviceReset());
	slow_line();
}

int main(int, char **argv)
{
	static const named_case cases[] = {
		{"known", known},
		{"sequence", sequence},
		{"few_on_threads", [] { on_threads(3, 10); }},
		{"many_on_threads", [] { on_threads(500, 3000); }},
		{"slow_line", slow_line},
		{"reset", reset},
	};

	return run_case(cases, argv[1]);
}
