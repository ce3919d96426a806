/* launches CASE: each way to launch work and to order it. */
#include "common.h"

#include <cooperative_groups.h>
#include <nvtx3/nvToolsExt.h>
#include <thread>
#include <unistd.h>

extern "C" __global__ void linger(long long cycles)
{
	for (long long began = clock64(); clock64() - began < cycles;)
		;
}

static cudaStream_t new_stream()
{
	cudaStream_t stream;

	CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
	return stream;
}

static void streams()
{
	unsigned *data = upload(1);
	cudaStream_t pair[] = {new_stream(), new_stream()};
	cudaEvent_t event;

	CHECK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
	nvtxRangePushA("rounds");
	for (int round = 0; round < 10; round++) {
		linger<<<1, 1, 0, pair[round % 2]>>>(round % 2 ? 1000 : 1000000);
		mix<<<GRID, BLOCK, 0, pair[round % 2]>>>(data, round);
		CHECK(cudaEventRecord(event, pair[round % 2]));
		if (round < 5)
			CHECK(cudaStreamWaitEvent(pair[1 - round % 2], event));
		else
			while (cudaEventQuery(event) == cudaErrorNotReady)
				;
	}
	nvtxRangePop();
	show(data);
}

/* The threads race for one stream, so the result differs from run to run, but not in a replay. */
static void threads()
{
	unsigned *shared = upload(1);
	cudaStream_t stream = new_stream();
	std::vector<std::thread> workers;

	for (unsigned worker = 0; worker < 4; worker++)
		workers.emplace_back([=] {
			unsigned *own = upload(worker);

			for (unsigned round = 0; round < 500; round++) {
				mix<<<GRID, BLOCK, 0, stream>>>(shared, worker * 1000 + round);
				mix<<<GRID, BLOCK, 0, cudaStreamPerThread>>>(own, round);
			}
			show(own);
		});
	for (std::thread &worker : workers)
		worker.join();
	show(shared);
}

__global__ void reverse_together(unsigned *data)
{
	int i = blockIdx.x * blockDim.x + threadIdx.x;
	unsigned value = data[COUNT - 1 - i];

	cooperative_groups::this_grid().sync();
	data[i] = value + 1;
}

__global__ void count_cluster(unsigned *data)
{
	extern __shared__ unsigned large[];

	large[20000 + threadIdx.x] = cooperative_groups::this_cluster().num_blocks();
	data[blockIdx.x * blockDim.x + threadIdx.x] *= large[20000 + threadIdx.x] + 1;
}

static void launch_unusually(unsigned *data, cudaStream_t stream)
{
	cudaLaunchAttribute cluster = {cudaLaunchAttributeClusterDimension};
	cudaLaunchConfig_t config = {GRID, BLOCK, 100 << 10, stream, &cluster, 1};
	void *arguments[] = {&data};

	cluster.val.clusterDim = {4, 1, 1};
	CHECK(cudaFuncSetAttribute(count_cluster, cudaFuncAttributeMaxDynamicSharedMemorySize,
				   100 << 10));
	CHECK(cudaLaunchCooperativeKernel((void *)reverse_together, GRID, BLOCK, arguments, 0,
					  stream));
	CHECK(cudaLaunchKernelEx(&config, count_cluster, data));
}

static void unusual()
{
	unsigned *data = upload(1);

	launch_unusually(data, nullptr);
	show(data);
}

static void driver()
{
	static const char ptx[] = R"(.version 7.0
		.target sm_75
		.address_size 64
		.visible .entry put(.param .u32 value, .param .u64 place) {
			.reg .u32 v; .reg .u64 p;
			ld.param.u32 v, [value]; ld.param.u64 p, [place]; st.global.u32 [p], v; ret;
		})";
	struct {
		unsigned value, padding;
		unsigned *place;
	} packed = {77, 0, upload(1)};
	size_t size = sizeof(packed);
	void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE,
			 &size, CU_LAUNCH_PARAM_END};
	cudaStream_t waiter = new_stream(), writer = new_stream();
	CUdeviceptr flag = (CUdeviceptr)upload(2);
	CUfunction put;
	CUmodule module;

	CHECK(cuModuleLoadData(&module, ptx));
	CHECK(cuModuleGetFunction(&put, module, "put"));
	mix<<<GRID, BLOCK, 0, writer>>>(packed.place, 0);
	linger<<<1, 1, 0, writer>>>(1000000);
	CHECK(cuLaunchKernel(put, 1, 1, 1, 1, 1, 1, 0, writer, nullptr, extra));
	CHECK(cuStreamWriteValue32(writer, flag, 5, 0));
	CHECK(cuStreamWaitValue32(waiter, flag, 5, CU_STREAM_WAIT_VALUE_EQ));
	mix<<<GRID, BLOCK, 0, waiter>>>(packed.place, 1);
	CHECK(!cuLaunchKernel(put, 1, 1, 1, 5000, 1, 1, 0, writer, nullptr, extra));
	show(packed.place);
	CHECK(cuModuleUnload(module));
}

static void scramble(void *host)
{
	usleep(2000);
	for (int i = 0; i < COUNT; i++)
		((unsigned *)host)[i] ^= 0x5a5a + i;
}

static void queue_round_trip(unsigned *data, unsigned *host, cudaStream_t stream)
{
	mix<<<GRID, BLOCK, 0, stream>>>(data, 3);
	CHECK(cudaMemcpyAsync(host, data, BYTES, cudaMemcpyDeviceToHost, stream));
	CHECK(cudaLaunchHostFunc(stream, scramble, host));
	CHECK(cudaMemcpyAsync(data, host, BYTES, cudaMemcpyHostToDevice, stream));
}

static void callbacks()
{
	unsigned *data = upload(1), *host;
	cudaStream_t stream = new_stream();

	CHECK(cudaMallocHost(&host, BYTES));
	for (int round = 0; round < 3; round++)
		queue_round_trip(data, host, stream);
	CHECK(cudaLaunchHostFunc(stream, scramble, host));
	combine<<<GRID, BLOCK, 0, stream>>>(data, host);
	show(data);
}

template <typename Work> static cudaGraph_t capture(cudaStream_t stream, Work work)
{
	cudaGraph_t graph;

	CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
	work();
	CHECK(cudaStreamEndCapture(stream, &graph));
	return graph;
}

static void captured()
{
	unsigned *a = upload(1), *b = upload(2);
	cudaStream_t stream = new_stream(), side = new_stream();
	cudaGraphExecUpdateResultInfo outcome;
	cudaGraphExec_t exec = nullptr;
	cudaEvent_t event;

	CHECK(cudaEventCreate(&event));
	for (unsigned round = 0; round < 3; round++) {
		cudaGraph_t graph = capture(stream, [&] {
			CHECK(cudaEventRecord(event, stream));
			CHECK(cudaStreamWaitEvent(side, event));
			mix<<<GRID, BLOCK, 0, side>>>(b, round);
			CHECK(cudaEventRecord(event, side));
			launch_unusually(a, stream);
			CHECK(cudaStreamWaitEvent(stream, event));
			combine<<<GRID, BLOCK, 0, stream>>>(a, b);
		});

		CHECK(exec ? cudaGraphExecUpdate(exec, graph, &outcome)
			   : cudaGraphInstantiate(&exec, graph));
		CHECK(cudaGraphDestroy(graph));
		CHECK(cudaGraphLaunch(exec, stream));
		CHECK(cudaGraphLaunch(exec, stream));
	}
	show(a);
	CHECK(cudaGraphExecDestroy(exec));
}

static void graph_with_host()
{
	unsigned *data = upload(1), *host, *scratch;
	cudaStream_t stream = new_stream();
	cudaGraphExec_t exec;

	CHECK(cudaMallocHost(&host, BYTES));
	CHECK(cudaGraphInstantiate(&exec, capture(stream, [&] {
		queue_round_trip(data, host, stream);
		CHECK(cudaMallocAsync(&scratch, BYTES, stream));
		CHECK(cudaMemsetAsync(scratch, 3, BYTES, stream));
		combine<<<GRID, BLOCK, 0, stream>>>(data, scratch);
		CHECK(cudaFreeAsync(scratch, stream));
	})));
	for (int round = 0; round < 3; round++)
		CHECK(cudaGraphLaunch(exec, stream));
	show(data);
}

static void built()
{
	unsigned *a = upload(1), *b = upload(2), salt = 1;
	void *arguments[] = {&a, &salt};
	cudaKernelNodeParams kernel = {(void *)mix, GRID, BLOCK, 0, arguments};
	cudaMemsetParams fill = {b, 0, 0x01020304, 4, COUNT / 2, 1};
	cudaGraphNode_t first, second, child, last;
	cudaStream_t stream = new_stream();
	cudaGraphExec_t exec;
	cudaGraph_t graph;

	CHECK(cudaGraphCreate(&graph, 0));
	/* Made in another order than they run in. */
	CHECK(cudaGraphAddMemcpyNode1D(&last, graph, nullptr, 0, b, a, BYTES,
				       cudaMemcpyDeviceToDevice));
	CHECK(cudaGraphAddKernelNode(&first, graph, nullptr, 0, &kernel));
	CHECK(cudaGraphAddMemsetNode(&second, graph, &first, 1, &fill));
	CHECK(cudaGraphAddChildGraphNode(&child, graph, &second, 1, capture(stream, [&] {
		combine<<<GRID, BLOCK, 0, stream>>>(a, b);
	})));
	CHECK(cudaGraphAddDependencies(graph, &child, &last, nullptr, 1));
	CHECK(cudaGraphInstantiate(&exec, graph));
	CHECK(cudaGraphLaunch(exec, stream));
	salt = 2;
	CHECK(cudaGraphExecKernelNodeSetParams(exec, first, &kernel));
	CHECK(cudaGraphLaunch(exec, stream));
	CHECK(cudaGraphNodeSetEnabled(exec, second, 0));
	CHECK(cudaGraphLaunch(exec, stream));
	show(b);
}

/* A kernel for each of `data`, added in the order that `first` says, and one that waits for both.
 */
static cudaGraph_t two_branches(unsigned **data, int first, cudaGraphNode_t *branches)
{
	void *both[] = {&data[0], &data[1]};
	cudaKernelNodeParams join = {(void *)combine, GRID, BLOCK, 0, both};
	cudaGraphNode_t last;
	cudaGraph_t graph;

	CHECK(cudaGraphCreate(&graph, 0));
	for (int side : {first, 1 - first}) {
		void *arguments[] = {&data[side], &side};
		cudaKernelNodeParams kernel = {(void *)mix, GRID, BLOCK, 0, arguments};

		CHECK(cudaGraphAddKernelNode(&branches[side], graph, nullptr, 0, &kernel));
	}
	CHECK(cudaGraphAddKernelNode(&last, graph, branches, 2, &join));
	return graph;
}

static void reordered_update()
{
	unsigned *data[] = {upload(1), upload(2)};
	cudaGraphNode_t branches[2], unused[2];
	cudaGraphExecUpdateResultInfo outcome;
	cudaGraphExec_t exec;

	CHECK(cudaGraphInstantiate(&exec, two_branches(data, 0, branches)));
	CHECK(cudaGraphLaunch(exec, nullptr));
	CHECK(cudaGraphExecUpdate(exec, two_branches(data, 1, unused), &outcome));
	CHECK(cudaGraphNodeSetEnabled(exec, branches[0], 0));
	CHECK(cudaGraphLaunch(exec, nullptr));
	show(data[0]);
}

__global__ void wait_for_host(volatile unsigned *flag, unsigned *data)
{
	for (long long began = clock64(); !*flag && clock64() - began < 4000000000;)
		;
	data[0] = *flag;
}

static void handshake()
{
	unsigned *data = upload(1), *flag;

	CHECK(cudaHostAlloc(&flag, sizeof(*flag), cudaHostAllocMapped));
	*flag = 0;
	wait_for_host<<<1, 1>>>(flag, data);
	*(volatile unsigned *)flag = 1;
	show(data);
}

static void exit_at_once()
{
	linger<<<1, 1>>>(1000);
}

/* Fifty kernels end, and one runs for some seconds while the program waits for it. */
static void stall()
{
	unsigned *data = upload(1);

	linger<<<1, 1>>>(1);
	for (int round = 0; round < 50; round++)
		mix<<<GRID, BLOCK>>>(data, round);
	linger<<<1, 1>>>(6000000000);
	puts("stalling");
	fflush(stdout);
	CHECK(cudaDeviceSynchronize());
}

static void million()
{
	cudaStream_t stream = new_stream();
	cudaGraphExec_t exec;

	CHECK(cudaGraphInstantiate(&exec, capture(stream, [&] {
		for (int node = 0; node < 100; node++)
			linger<<<1, 1, 0, stream>>>(0);
	})));
	for (int round = 0; round < 11000; round++)
		CHECK(cudaGraphLaunch(exec, stream));
	CHECK(cudaDeviceSynchronize());
}

static void steady()
{
	for (int round = 0; round < 3000; round++) {
		linger<<<1, 1>>>(0);
		usleep(1000);
	}
	CHECK(cudaDeviceSynchronize());
}

int main(int, char **argv)
{
	static const named_case cases[] = {
		{"streams", streams},
		{"threads", threads},
		{"unusual", unusual},
		{"driver", driver},
		{"callbacks", callbacks},
		{"captured", captured},
		{"graph_with_host", graph_with_host},
		{"built", built},
		{"reordered_update", reordered_update},
		{"handshake", handshake},
		{"exit_at_once", exit_at_once},
		{"stall", stall},
		{"million", million},
		{"steady", steady},
	};

	return run_case(cases, argv[1]);
}
