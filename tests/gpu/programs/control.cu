/* Launches before, between and after the program's own starts and stops. */
#include "common.h"

#include <cuda_profiler_api.h>
#include <unistd.h>

static void launch_directly(unsigned *data, unsigned first)
{
	for (unsigned salt = first; salt < first + 3; salt++)
		mix<<<GRID, BLOCK>>>(data, salt);
}

/* The pauses are long enough for GPU timing to be switched off in between. */
static void windows()
{
	unsigned *data = upload(1), *other = upload(2);

	launch_directly(data, 1);
	for (int window = 0; window < 2; window++) {
		usleep(600000);
		CHECK(cudaProfilerStart());
		combine<<<GRID, BLOCK>>>(data, other);
		combine<<<GRID, BLOCK>>>(data, other);
		CHECK(cudaProfilerStop());
		launch_directly(data, 4 + 3 * window);
	}
	show(data);
}

/* A graph that is made while tracing is off, and launched once while it is on. */
static void graph()
{
	unsigned *data = upload(1);
	cudaStream_t stream;
	cudaGraph_t captured;
	cudaGraphExec_t ready;

	usleep(600000);
	CHECK(cudaStreamCreate(&stream));
	CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
	for (unsigned salt = 1; salt <= 3; salt++)
		mix<<<GRID, BLOCK, 0, stream>>>(data, salt);
	CHECK(cudaStreamEndCapture(stream, &captured));
	CHECK(cudaGraphInstantiate(&ready, captured));
	CHECK(cudaGraphLaunch(ready, stream));
	CHECK(cudaProfilerStart());
	CHECK(cudaGraphLaunch(ready, stream));
	CHECK(cudaProfilerStop());
	CHECK(cudaGraphLaunch(ready, stream));
	show(data);
}

extern "C" __global__ void spin(long long cycles)
{
	for (long long began = clock64(); clock64() - began < cycles;)
		;
}

/* The kernel still runs when GPU timing is switched off. */
static void outlasting()
{
	unsigned *data = upload(1);

	CHECK(cudaProfilerStart());
	spin<<<1, 1>>>(1500000000);
	CHECK(cudaProfilerStop());
	launch_directly(data, 1);
	show(data);
}

int main(int, char **argv)
{
	static const named_case cases[] = {
		{"windows", windows}, {"graph", graph}, {"outlasting", outlasting}};

	return run_case(cases, argv[1]);
}
