// hip_scenes SCENE...: runs each scene, and prints its name and a digest of what it read back.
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

static void basic()
{
	float *x = ramp(), *y = ramp();

	for (int i = 0; i < 3; i++)
		saxpy<<<GRID, BLOCK, 64>>>(COUNT, 2, x, y);
	expect_at_10(y, 70);
	CHECK(hipFree(x));
	CHECK(hipFree(y));
}

static void pointers()
{
	const float *rows[] = {ramp(), ramp() + 5}, *returned[2], **table;
	float *sums = ramp();

	CHECK(hipMalloc(&table, sizeof(rows)));
	CHECK(hipMemcpy(table, rows, sizeof(rows), hipMemcpyDefault));
	gather<<<GRID, BLOCK>>>(Rows{COUNT - 5, table, sums});
	expect_at_10(sums, 25);
	CHECK(hipMemcpy(returned, table, sizeof(rows), hipMemcpyDeviceToHost));
	expect(returned[1] == rows[1], true);
}

static void copies()
{
	float *x = ramp(), *y = ramp(), values[COUNT];
	size_t pitch = 256;
	void *box;

	CHECK(hipMemset(y, 0, 400));
	CHECK(hipMemsetD32(y + 200, 0x3f800000, 7));
	CHECK(hipMemcpy(y + 10, x + 3, 8, hipMemcpyDefault));
	expect_at_10(y, 3);
	CHECK(hipMemcpyHtoD(y + 1, count_up(values), 400));
	CHECK(hipMemcpyDtoH(values, y, BYTES));
	expect(values[10], 9);
	CHECK(hipMalloc(&box, 10 * pitch));
	CHECK(hipMemset2D(box, pitch, 0, 40, 10));
	CHECK(hipMemcpy2D(box, pitch, count_up(values), 80, 32, 9, hipMemcpyHostToDevice));
	CHECK(hipMemcpy2D(y, 40, box, pitch, 40, 10, hipMemcpyDeviceToDevice));
	expect_at_10(y, 20);
	CHECK(hipMemcpy2D(values, 44, box, pitch, 40, 10, hipMemcpyDefault));
	expect(values[12], 21);

	hipMemcpy3DParms cube = {};

	cube.srcPtr = make_hipPitchedPtr(x, 40, 40, 10);
	cube.srcPos = make_hipPos(4, 1, 1);
	cube.dstPtr = make_hipPitchedPtr(values, 8, 8, 2);
	cube.extent = make_hipExtent(8, 2, 2);
	cube.kind = hipMemcpyDeviceToHost;
	CHECK(hipMemcpy3D(&cube));
	expect(values[7], 222);
	note(values, BYTES);
}

static void symbols()
{
	float *x = ramp(), two = 2, *place;
	int count;

	add_bias<<<GRID, BLOCK>>>(x, COUNT);
	CHECK(hipMemcpyToSymbol(HIP_SYMBOL(bias), &two, sizeof(two)));
	add_bias<<<GRID, BLOCK>>>(x, COUNT);
	CHECK(hipGetSymbolAddress(reinterpret_cast<void **>(&place), HIP_SYMBOL(bias)));
	saxpy<<<1, 1>>>(1, 1, place, x + 10);
	expect_at_10(x, 14.5);
	CHECK(hipMemcpyFromSymbol(&count, HIP_SYMBOL(uses), sizeof(count)));
	expect(count, 2);
}

static void streams()
{
	hipStream_t first = new_stream(), second = new_stream();
	hipEvent_t ready = new_event();
	float *x = ramp(), *y = ramp(), *staged = pinned(), *result = pinned();

	staged[10] = 100;
	spin<<<1, 1, 0, first>>>(20000);
	CHECK(hipMemcpyAsync(x, staged, BYTES, hipMemcpyHostToDevice, first));
	CHECK(hipEventRecord(ready, first));
	CHECK(hipStreamWaitEvent(second, ready, 0));
	saxpy<<<GRID, BLOCK, 0, second>>>(COUNT, 1, x, y);
	CHECK(hipMemcpyAsync(result, y, BYTES, hipMemcpyDeviceToHost, second));
	CHECK(hipStreamSynchronize(second));
	expect(result[10], 110);
	note(result, BYTES);
	result[10] = 0;
	CHECK(hipEventDestroy(ready));
	CHECK(hipStreamDestroy(first));
	CHECK(hipStreamDestroy(second));
	CHECK(hipHostFree(staged));
}

static void host_memory()
{
	static float own[COUNT];
	float *x = pinned(), *y, *managed;

	CHECK(hipHostRegister(count_up(own), BYTES, hipHostRegisterMapped));
	CHECK(hipHostGetDevicePointer(reinterpret_cast<void **>(&y), own, 0));
	CHECK(hipMallocManaged(&managed, BYTES));
	saxpy<<<GRID, BLOCK>>>(COUNT, 1, x, y);
	CHECK(hipDeviceSynchronize());
	x[10] = 5;
	saxpy<<<GRID, BLOCK>>>(COUNT, 1, x, y);
	saxpy<<<GRID, BLOCK>>>(COUNT, 2, y, count_up(managed));
	CHECK(hipDeviceSynchronize());
	expect(own[10], 25);
	expect_at_10(managed, 60);
	CHECK(hipHostUnregister(own));
	CHECK(hipFree(managed));
}

static void write_seven(hipStream_t, hipError_t, void *values)
{
	static_cast<float *>(values)[10] = 7;
}

static void callbacks()
{
	hipStream_t stream = new_stream();
	float *x = ramp(), *staged = pinned();

	spin<<<1, 1, 0, stream>>>(5000);
	CHECK(hipStreamAddCallback(stream, write_seven, staged, 0));
	CHECK(hipMemcpyAsync(x, staged, BYTES, hipMemcpyHostToDevice, stream));
	CHECK(hipStreamSynchronize(stream));
	expect_at_10(x, 7);
}

static void pool()
{
	hipStream_t stream = new_stream();
	float *x = ramp(), *y;

	for (int round = 1; round <= 2; round++) {
		CHECK(hipMallocAsync(reinterpret_cast<void **>(&y), BYTES, stream));
		CHECK(hipMemsetAsync(y, 0, BYTES, stream));
		saxpy<<<GRID, BLOCK, 0, stream>>>(COUNT, round, x, y);
		CHECK(hipStreamSynchronize(stream));
		expect_at_10(y, 10 * round);
		CHECK(hipFreeAsync(y, stream));
	}
}

static void modules()
{
	hipModule_t module;
	hipFunction_t advance;
	struct {
		float *values;
		int count;
	} packed = {ramp(), COUNT};
	size_t size = sizeof(packed);
	void *params[] = {&packed.values, &packed.count}, *step;
	void *extra[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, &packed, HIP_LAUNCH_PARAM_BUFFER_SIZE,
			 &size, HIP_LAUNCH_PARAM_END};

	CHECK(hipModuleLoad(&module, getenv("MODULE")));
	CHECK(hipModuleGetFunction(&advance, module, "advance"));
	CHECK(hipModuleLaunchKernel(advance, GRID, 1, 1, BLOCK, 1, 1, 0, 0, params, nullptr));
	CHECK(hipModuleLaunchKernel(advance, GRID, 1, 1, BLOCK, 1, 1, 0, 0, nullptr, extra));
	CHECK(hipExtModuleLaunchKernel(advance, COUNT, 1, 1, BLOCK, 1, 1, 0, 0, params, nullptr));
	expect_at_10(packed.values, 13);
	size_t step_size;

	CHECK(hipModuleGetGlobal(&step, &step_size, module, "step"));
	CHECK(hipMemcpyDtoD(step, packed.values + 1, step_size));
	CHECK(hipModuleLaunchKernel(advance, GRID, 1, 1, BLOCK, 1, 1, 0, 0, params, nullptr));
	expect_at_10(packed.values, 17);
	CHECK(hipModuleUnload(module));
}

static void captured_graph()
{
	hipStream_t stream = new_stream();
	float *x = ramp(), *y = ramp(), *staged = pinned(), *result = pinned();
	hipGraph_t graph;
	hipGraphExec_t executable;

	CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
	CHECK(hipMemcpyAsync(x, staged, BYTES, hipMemcpyHostToDevice, stream));
	CHECK(hipMemsetAsync(y, 0, BYTES, stream));
	saxpy<<<GRID, BLOCK, 0, stream>>>(COUNT, 2, x, y);
	saxpy<<<GRID, BLOCK, 0, stream>>>(COUNT, 3, x, y);
	CHECK(hipMemcpyAsync(result, y, BYTES, hipMemcpyDeviceToHost, stream));
	CHECK(hipStreamEndCapture(stream, &graph));
	CHECK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
	for (int round = 1; round <= 3; round++) {
		staged[10] = round;
		CHECK(hipGraphLaunch(executable, stream));
		CHECK(hipStreamSynchronize(stream));
		expect(result[10], 5 * round);
		note(result, BYTES);
	}
	CHECK(hipGraphExecDestroy(executable));
	CHECK(hipGraphDestroy(graph));
}

static void built_graph()
{
	hipStream_t stream = new_stream();
	float *x = ramp(), *y = ramp(), factor = 2;
	int count = COUNT;
	void *params[] = {&count, &factor, &x, &y};
	hipKernelNodeParams kernel = {};
	hipGraph_t graph;
	hipGraphNode_t copy, launch;
	hipGraphExec_t executable;

	kernel.func = reinterpret_cast<void *>(saxpy);
	kernel.gridDim = GRID;
	kernel.blockDim = BLOCK;
	kernel.kernelParams = params;
	CHECK(hipGraphCreate(&graph, 0));
	CHECK(hipGraphAddKernelNode(&launch, graph, nullptr, 0, &kernel));
	CHECK(hipGraphAddMemcpyNode1D(&copy, graph, nullptr, 0, y, x, BYTES,
				      hipMemcpyDeviceToDevice));
	CHECK(hipGraphAddDependencies(graph, &copy, &launch, 1));
	CHECK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
	CHECK(hipGraphLaunch(executable, stream));
	CHECK(hipStreamSynchronize(stream));
	expect_at_10(y, 30);
	factor = 5;
	CHECK(hipGraphExecKernelNodeSetParams(executable, launch, &kernel));
	CHECK(hipGraphLaunch(executable, stream));
	CHECK(hipStreamSynchronize(stream));
	expect_at_10(y, 60);
}

static void *work_on_own_stream(void *number)
{
	hipStream_t stream = new_stream(hipStreamDefault);
	float *x = ramp(), *y = ramp(), factor = reinterpret_cast<intptr_t>(number);

	for (int i = 0; i < 5; i++)
		saxpy<<<GRID, BLOCK, 0, stream>>>(COUNT, factor, x, y);
	CHECK(hipStreamSynchronize(stream));
	expect_at_10(y, 10 + 50 * factor);
	return nullptr;
}

static void threads()
{
	pthread_t workers[3];

	for (intptr_t i = 0; i < 3; i++)
		pthread_create(&workers[i], nullptr, work_on_own_stream,
			       reinterpret_cast<void *>(i + 1));
	for (pthread_t worker : workers)
		pthread_join(worker, nullptr);
}

static void per_thread()
{
	float *x = ramp(), values[COUNT], factor = 1;
	int count = COUNT;
	void *params[] = {&count, &factor, &x, &x};

	CHECK(hipLaunchKernel_spt(reinterpret_cast<void *>(saxpy), GRID, BLOCK, params, 0, 0));
	CHECK(hipMemcpy_spt(values, x, BYTES, hipMemcpyDeviceToHost));
	expect(values[10], 20);
	note(values, BYTES);
}

static void looked_up()
{
	using Fill = hipError_t(void *, unsigned short, size_t);
	void *fill = dlsym(RTLD_DEFAULT, "hipMemsetD16");
	float *x = ramp();

	if (auto get = LOOK_UP(hipGetProcAddress, const char *, void **, int, uint64_t, int *))
		CHECK(get("hipMemsetD16", &fill, 600, 0, nullptr));
	CHECK(reinterpret_cast<Fill *>(fill)(x, 0x4040, 100));
	expect_at_10(x, 0x1.80808p+1f);
}

static void two_devices()
{
	float *x = ramp();

	CHECK(hipSetDevice(1));
	float *y = ramp();

	saxpy<<<GRID, BLOCK>>>(COUNT, 3, y, y);
	CHECK(hipDeviceSynchronize());
	CHECK(hipMemcpyPeer(x, 0, y, 1, BYTES));
	CHECK(hipDeviceSynchronize());
	CHECK(hipSetDevice(0));
	saxpy<<<GRID, BLOCK>>>(COUNT, 1, x, x);
	expect_at_10(x, 80);
}

// What a program sees of its own errors must not change under a tool.
static void errors()
{
	void *huge;
	float *x = ramp();

	printf("%s\n", hipGetErrorName(hipMalloc(&huge, size_t{1} << 50)));
	printf("%s\n", hipGetErrorName(hipGetLastError()));
	saxpy<<<1, 4096>>>(COUNT, 1, x, x);
	printf("%s\n", hipGetErrorName(hipGetLastError()));
	printf("%s\n", hipGetErrorName(hipMemcpy(nullptr, x, BYTES, hipMemcpyDeviceToHost)));
	printf("%s\n", hipGetErrorName(hipPeekAtLastError()));
	expect_at_10(x, 10);
	printf("%s\n", hipGetErrorName(hipGetLastError()));
}

static void no_device()
{
	int count = -1;
	void *memory;

	printf("%s\n", hipGetErrorName(hipGetDeviceCount(&count)));
	printf("%s\n", hipGetErrorName(hipMalloc(&memory, BYTES)));
	spin<<<1, 1>>>(1);
	printf("%d %s\n", count, hipGetErrorName(hipGetLastError()));
}

// The remaining scenes are faulty on purpose.

static void missing_sync()
{
	float *x = pinned();

	spin<<<1, 1>>>(200000);
	saxpy<<<GRID, BLOCK>>>(COUNT, 1, x, x);
	expect(x[10], 20);
}

static void host_reads_device()
{
	expect(ramp()[10], 10);
}

static void fault()
{
	float *x = ramp();

	saxpy<<<GRID, BLOCK>>>(COUNT, 1, x, x);
	add_bias<<<4 * GRID, BLOCK>>>(x, 4 * COUNT);
	saxpy<<<GRID, BLOCK>>>(COUNT, 1, x, x);
	CHECK(hipDeviceSynchronize());
}

static void hang()
{
	float *x = ramp();

	saxpy<<<GRID, BLOCK>>>(COUNT, 1, x, x);
	CHECK(hipDeviceSynchronize());
	spin<<<1, 1>>>(600000000);
	fflush(stdout);
	_exit(0);
}

static void exit_at_once()
{
	spin<<<1, 1>>>(1);
	spin<<<1, 1>>>(1);
	usleep(20000);
}

#define SCENE(name)                                                                                \
	{                                                                                          \
#name, name                                                                        \
	}

static const struct {
	const char *name;
	void (*run)();
} scenes[] = {
	SCENE(basic),
	SCENE(pointers),
	SCENE(copies),
	SCENE(symbols),
	SCENE(streams),
	SCENE(host_memory),
	SCENE(callbacks),
	SCENE(pool),
	SCENE(modules),
	SCENE(captured_graph),
	SCENE(built_graph),
	SCENE(threads),
	SCENE(per_thread),
	SCENE(looked_up),
	SCENE(two_devices),
	SCENE(errors),
	SCENE(no_device),
	SCENE(missing_sync),
	SCENE(host_reads_device),
	SCENE(fault),
	SCENE(hang),
	SCENE(exit_at_once),
};

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		for (const auto &scene : scenes) {
			if (strcmp(scene.name, argv[i]) != 0)
				continue;
			digest = 0;
			scene.run();
			printf("%s %08x\n", scene.name, static_cast<unsigned>(digest));
		}
	}
	return 0;
}
