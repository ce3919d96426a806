/* functions_scenes NAME [ARGUMENT]: code that tracers have broken. These scenes are about registers
 * and the shapes of functions. */
#include "scenes.h"

#include <immintrin.h>
#include <stdint.h>
#include <string.h>

extern struct counter __start_counters[], __stop_counters[];
extern const struct scene __start_scenes[], __stop_scenes[];

/* More calls than fill a chunk of the tape, so that the tracer's slow paths run too. */
#define MANY 20000

void print_counts(void)
{
	for (const struct counter *counter = __start_counters; counter < __stop_counters; counter++)
		if (counter->calls)
			printf("count %s %ld\n", counter->name, counter->calls);
	fflush(stdout);
}

void forget_counts(void)
{
	for (struct counter *counter = __start_counters; counter < __stop_counters; counter++)
		counter->calls = 0;
}

WHOLE long tiny(long value)
{
	COUNT();
	return value * 3 % 1000003 + 1;
}

/* GCC knows which registers this leaves alone, and its caller keeps values in them. */
WHOLE static double halve(double value)
{
	COUNT();
	return value / 2;
}

WHOLE static long double extended(long double value)
{
	COUNT();
	return value / 3 + 1;
}

SCENE(floating_point)
{
	double a = 1, b = 2, c = 3, d = 4;
	long double e = 5;

	for (int i = 0; i < MANY; i++) {
		a += halve(b) * 1e-3;
		b += halve(c) * 1e-4 - a * 1e-6;
		c += halve(d) * 1e-5 - b * 1e-7;
		d += a * 1e-8;
	}
	for (int i = 0; i < MANY; i++)
		e = extended(e * 3);
	printf("%a %a %a %a %La\n", a, b, c, d, e);
}

__attribute__((target("avx"))) WHOLE static __m256d wide(__m256d a, __m256d b)
{
	COUNT();
	return a * b + b;
}

__attribute__((target("avx"))) static void play_avx(void)
{
	__m256d sum = {1, 2, 3, 4}, factor = {0.5, 1.00001, 0.99999, 1.00002};

	for (int i = 0; i < MANY; i++)
		sum = wide(sum, factor);
	printf("%a %a %a %a\n", sum[0], sum[1], sum[2], sum[3]);
}

__attribute__((target("avx512f"))) WHOLE static __m512d widest(__m512d a, __m512d b)
{
	COUNT();
	return a * b + b;
}

__attribute__((target("avx512f"))) static void play_avx512(void)
{
	__m512d sum = {1, 2, 3, 4, 5, 6, 7, 8}, factor = 1 + sum / 1e6;

	for (int i = 0; i < MANY; i++)
		sum = widest(sum, factor);
	printf("%a %a\n", sum[0], sum[7]);
}

SCENE(vectors)
{
	tiny(1);
	if (__builtin_cpu_supports("avx"))
		play_avx();
	if (__builtin_cpu_supports("avx512f"))
		play_avx512();
}

/* In shapes.S. */
void through_registers(const uint64_t *in, uint64_t *out);
long starts_with_loop(long count);
long starts_with_call(long value);
long starts_with_indirect_call(long value, long (*function)(long));
long starts_with_branch(long value);
long starts_with_store(void);
long short_and_padded(void);
long too_short(void);
long has_two_entries(long value);
long uses_second_entry(long value);
long loops_over_call(long count);
long switches_to_its_start(long value);

SCENE(registers)
{
	enum {
		WORDS = 16 + 32, /* 15 general registers, the flags, and xmm0 to xmm15. */
		FLAGS = 15,
		ARITHMETIC_FLAGS = 0x8d5
	};
	uint64_t in[WORDS], out[WORDS], seed = 1;
	long changed = 0;

	for (int round = 0; round < MANY; round++) {
		for (int i = 0; i < WORDS; i++)
			in[i] = (seed = seed * 6364136223846793005u + 1442695040888963407u) >> 7;
		in[FLAGS] &= ARITHMETIC_FLAGS;
		through_registers(in, out);
		out[FLAGS] &= ARITHMETIC_FLAGS;
		changed += memcmp(in, out, sizeof(in)) != 0;
	}
	printf("%ld calls changed a register\ncount changes_nothing %d\n", changed, MANY);
}

SCENE(shapes)
{
	long sum = 0;

	for (long i = 0; i < 10; i++)
		sum += starts_with_loop(i + 1) + starts_with_call(i) +
		       starts_with_indirect_call(i, tiny) + starts_with_branch(i % 2) +
		       starts_with_store() + short_and_padded() + too_short() + has_two_entries(i) +
		       uses_second_entry(i) + loops_over_call(i + 1) + switches_to_its_start(i);
	printf("%ld\n", sum);
	puts("count starts_with_loop 10\ncount starts_with_call 10\ncount starts_with_branch 10\n"
	     "count starts_with_indirect_call 10\ncount starts_with_store 10\ncount "
	     "short_and_padded 10");
}

WHOLE static long many_arguments(long a, long b, long c, long d, long e, long f, long g, long h)
{
	COUNT();
	return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h;
}

SCENE(stack_arguments)
{
	long n = tiny(5);

	printf("%ld\n", many_arguments(n, n + 1, n + 2, n + 3, n + 4, n + 5, n + 6, n + 7));
}

int main(int argc, char **argv)
{
	for (const struct scene *scene = __start_scenes; argc > 1 && scene < __stop_scenes;
	     scene++) {
		if (strcmp(scene->name, argv[1]) == 0) {
			scene->play(argv[2]);
			print_counts();
			return 0;
		}
	}
	fputs("no such scene\n", stderr);
	return 2;
}
