/* Exceptions, and a cancellation, that pass through traced frames. */
#include <cstdio>
#include <pthread.h>
#include <stdexcept>
#include <unistd.h>

#define WHOLE __attribute__((noinline, noclone))

namespace demo
{
static long destroyed;

struct guard {
	WHOLE ~guard()
	{
		destroyed++;
	}
};

WHOLE void thrower(int depth)
{
	guard held;

	if (depth == 0)
		throw std::runtime_error("thrown");
	if (depth > 0)
		thrower(depth - 1);
}

WHOLE void rethrower(int depth)
{
	try {
		thrower(depth);
	} catch (const std::logic_error &) {
		std::puts("wrong handler");
	} catch (...) {
		throw;
	}
}

/* The values that it keeps in registers across the throw must come back. */
WHOLE long catcher(long a, long b)
{
	try {
		rethrower(4);
	} catch (const std::runtime_error &error) {
		return a * 31 + b + error.what()[0];
	}
	return -1;
}

WHOLE void *cancelled(void *)
{
	guard held;

	pthread_cancel(pthread_self());
	pthread_testcancel();
	return nullptr;
}
} // namespace demo

int main(int argc, char **)
{
	long sum = 0;
	pthread_t thread;

	for (int i = 0; i < 100; i++)
		sum = demo::catcher(sum % 1000, i);
	if (argc > 2) {
		try {
			demo::thrower(0);
		} catch (...) {
			usleep(60000);
		}
	} else if (argc > 1) {
		pthread_create(&thread, nullptr, demo::cancelled, nullptr);
		pthread_join(thread, nullptr);
	}
	std::printf("%ld %ld\n", sum, demo::destroyed);
	std::printf("count demo::catcher(long, long) 100\ncount demo::rethrower(int) 100\n"
		    "count demo::thrower(int) 500\ncount demo::guard::~guard() %ld\n",
		    demo::destroyed);
}
