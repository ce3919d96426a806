#pragma once

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <cuda.h>
#include <cuda_runtime.h>
#include <vector>

#define CHECK(call)                                                                                \
	do {                                                                                       \
		int status_ = (call);                                                              \
		if (status_) {                                                                     \
			fprintf(stderr, "line %d: %s gave %d\n", __LINE__, #call, status_);        \
			exit(3);                                                                   \
		}                                                                                  \
	} while (0)

constexpr int COUNT = 4096, BLOCK = 256, GRID = COUNT / BLOCK;
constexpr size_t BYTES = COUNT * sizeof(unsigned);

/* The result depends on the order of the launches, and on each being run once. */
extern "C" __global__ void mix(unsigned *data, unsigned salt)
{
	int i = blockIdx.x * blockDim.x + threadIdx.x;

	data[i] = data[i] * 31 + salt + i;
}

extern "C" __global__ void combine(unsigned *to, const unsigned *from)
{
	int i = blockIdx.x * blockDim.x + threadIdx.x;

	to[i] = to[i] * 17 + from[i];
}

inline std::vector<unsigned> numbers(unsigned seed, size_t count = COUNT)
{
	std::vector<unsigned> values(count);

	for (unsigned &value : values)
		value = seed = seed * 1664525 + 1013904223;
	return values;
}

inline unsigned *upload(unsigned seed)
{
	unsigned *data;

	CHECK(cudaMalloc(&data, BYTES));
	CHECK(cudaMemcpy(data, numbers(seed).data(), BYTES, cudaMemcpyHostToDevice));
	CHECK(cudaDeviceSynchronize());
	return data;
}

inline void show_host(const unsigned *values, size_t count = COUNT)
{
	unsigned sum = 0;

	for (size_t i = 0; i < count; i++)
		sum = sum * 33 + values[i];
	printf("digest %08x\n", sum);
}

inline void show(const unsigned *data)
{
	std::vector<unsigned> values(COUNT);

	CHECK(cudaDeviceSynchronize());
	CHECK(cudaMemcpy(values.data(), data, BYTES, cudaMemcpyDeviceToHost));
	show_host(values.data());
}

struct named_case {
	const char *name;
	void (*run)();
};

template <size_t N> int run_case(const named_case (&cases)[N], const char *name)
{
	for (const named_case &candidate : cases) {
		if (name && strcmp(candidate.name, name) == 0) {
			candidate.run();
			return 0;
		}
	}
	fprintf(stderr, "no such case\n");
	return 2;
}
