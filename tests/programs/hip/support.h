// What the scenes share.
#pragma once

#include "kernels.h"

#include <hip/hip_ext.h>

#include <cstdio>
#include <cstring>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#define CHECK(call) check(call, #call)

// Calls that HIP 5.2 lacks are looked up.
#define LOOK_UP(name, ...) reinterpret_cast<hipError_t (*)(__VA_ARGS__)>(dlsym(RTLD_DEFAULT, #name))

enum {
	COUNT = 1000,
	BYTES = COUNT * sizeof(float),
	BLOCK = 256,
	GRID = 4
};

static _Atomic unsigned digest;

static void check(hipError_t status, const char *call)
{
	if (status == hipSuccess)
		return;
	printf("%s: %s\n", call, hipGetErrorName(status));
	exit(3);
}

static void note(const void *bytes, size_t size)
{
	unsigned hash = 0;

	for (size_t i = 0; i < size; i++)
		hash = hash * 31 + static_cast<const unsigned char *>(bytes)[i];
	digest += hash;
}

static void expect(float found, float wanted)
{
	if (found == wanted)
		return;
	printf("found %g in place of %g\n", found, wanted);
	exit(4);
}

static float *count_up(float *values)
{
	for (int i = 0; i < COUNT; i++)
		values[i] = i;
	return values;
}

// Device memory that holds 0, 1, 2...
static float *ramp()
{
	float values[COUNT], *device;

	CHECK(hipMalloc(&device, BYTES));
	CHECK(hipMemcpy(device, count_up(values), BYTES, hipMemcpyHostToDevice));
	return device;
}

static void expect_at_10(const float *device, float wanted)
{
	float values[COUNT];

	CHECK(hipMemcpy(values, device, BYTES, hipMemcpyDefault));
	expect(values[10], wanted);
	note(values, BYTES);
}

static hipStream_t new_stream(unsigned flags = hipStreamNonBlocking)
{
	hipStream_t stream;

	CHECK(hipStreamCreateWithFlags(&stream, flags));
	return stream;
}

static hipEvent_t new_event()
{
	hipEvent_t event;

	CHECK(hipEventCreate(&event));
	return event;
}

static float *pinned()
{
	float *values;

	CHECK(hipHostMalloc(&values, BYTES));
	return count_up(values);
}
