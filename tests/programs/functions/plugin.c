static volatile long state;

__attribute__((noinline, noclone)) static void plugin_step(long value)
{
	state = state * 7 % 1009 + value;
}

__attribute__((constructor)) static void plugin_start(void)
{
	plugin_step(state + 1);
}

long plugin_compute(long count)
{
	while (count--)
		plugin_step(count);
	return state;
}
