/* endings WAIT ENDING: 100 kernels end and are waited for in one way. Then a kernel that is still
 * running holds back a memset and a graph of three more, and the process ends. */
#include "common.h"

#include <csignal>
#include <string>
#include <sys/resource.h>
#include <unistd.h>

extern "C" __global__ void linger(long long cycles)
{
	for (long long began = clock64(); clock64() - began < cycles;)
		;
}

static cudaStream_t stream;
static cudaEvent_t event;
static unsigned *data, host[COUNT];

static void queue_rest(cudaGraphExec_t graph)
{
	linger<<<1, 1, 0, stream>>>(4000000000);
	CHECK(cudaMemsetAsync(data, 0, BYTES, stream));
	CHECK(cudaGraphLaunch(graph, stream));
}

static cudaGraphExec_t capture_three()
{
	cudaGraphExec_t exec;
	cudaGraph_t graph;

	CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
	for (int node = 0; node < 3; node++)
		combine<<<GRID, BLOCK, 0, stream>>>(data, data);
	CHECK(cudaStreamEndCapture(stream, &graph));
	CHECK(cudaGraphInstantiate(&exec, graph));
	CHECK(cudaGraphUpload(exec, stream));
	return exec;
}

int main(int, char **argv)
{
	std::string wait = argv[1], ending = argv[2];
	const rlimit no_core = {0, 0};
	cudaFuncAttributes loaded;

	setrlimit(RLIMIT_CORE, &no_core);
	CHECK(cudaMalloc(&data, BYTES));
	CHECK(cudaStreamCreate(&stream));
	CHECK(cudaEventCreate(&event));
	CHECK(cudaFuncGetAttributes(&loaded, linger));
	cudaGraphExec_t graph = capture_three();

	for (int round = 0; round < 100; round++)
		mix<<<GRID, BLOCK, 0, stream>>>(data, round);
	CHECK(cudaEventRecord(event, stream));
	bool on_event = wait.rfind("event", 0) == 0;

	if (on_event)
		queue_rest(graph);
	if (wait == "device")
		CHECK(cudaDeviceSynchronize());
	if (wait == "stream")
		CHECK(cudaStreamSynchronize(stream));
	if (wait == "copy")
		CHECK(cudaMemcpy(host, data, BYTES, cudaMemcpyDeviceToHost));
	if (wait == "event")
		CHECK(cudaEventSynchronize(event));
	while (wait == "stream_query" && cudaStreamQuery(stream) == cudaErrorNotReady)
		;
	while (wait == "event_query" && cudaEventQuery(event) == cudaErrorNotReady)
		;
	if (!on_event)
		queue_rest(graph);
	if (ending == "_exit")
		_exit(0);
	raise(atoi(argv[2]));
}
