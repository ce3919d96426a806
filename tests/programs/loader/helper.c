/* A plugin's dependency. */
int clUnloadCompiler(void);

__attribute__((constructor)) static void start(void)
{
	clUnloadCompiler();
}

int helper(void)
{
	return clUnloadCompiler();
}
