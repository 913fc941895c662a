/* Making the system calls that case.py has planned, as perform.py does. Nothing here decides anything.
 *
 * The layout of the list is in wire.py. The names in capitals that this file does not define come from
 * there too, on the compiler's command line.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct heading { int calls_offset, count, script_offset; };
struct call { long number, arguments[6]; int first, second, into, expected; };
struct failure { char kind; int index, error; };

static _Noreturn void fail(int index, int error)
{
    struct failure failure;
    memset(&failure, 0, sizeof failure);
    failure.kind = CALL_FAILED, failure.index = index, failure.error = error;
    (void)!write(REPORT_FD, &failure, sizeof failure);
    _exit(126);
}

static char *map(int fd, int image_bytes)
{
    return mmap((void *)IMAGE_ADDRESS, image_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED_NOREPLACE, fd, 0);
}

static void make_calls(char *image, const int *descriptors, int descriptor_bytes)
{
    const struct heading *heading = (struct heading *)image;
    const struct call *call = (struct call *)(image + heading->calls_offset);
    int *words = (int *)image;

    memcpy(words + FIRST_DESCRIPTOR_WORD, descriptors, descriptor_bytes);
    for (int index = 0; index < heading->count; index++, call++) {
        const long *a = call->arguments;
        long result = syscall(call->number, call->first ? words[call->first] : a[0],
                              call->second ? words[call->second] : a[1], a[2], a[3], a[4], a[5]);
        if (result < 0 || (call->expected >= 0 && result != call->expected))
            fail(index, result < 0 ? errno : EIO);
        words[call->into] = result;
    }
}

/* In a fork: map the list from the first of `descriptors`, and make its calls. Returns only if all succeed. */
void perform(const int *descriptors, int descriptor_bytes, int image_bytes)
{
    char *image = map(descriptors[0], image_bytes);
    if (image == MAP_FAILED)
        fail(-1, errno);
    make_calls(image, descriptors, descriptor_bytes);
}

/* In the server: start a process for a list that ends in an exec. Returns its pid, or -1 and sets errno.
 *
 * Until that exec the process borrows our memory, which saves copying it. We sleep meanwhile, and have no
 * signal handlers. The list is unmapped before we go on, so no later case can inherit it. */
int spawn(const int *descriptors, int descriptor_bytes, int image_bytes)
{
    char *image = map(descriptors[0], image_bytes);
    if (image == MAP_FAILED)
        return -1;
    int child = vfork();
    if (child == 0) {
        make_calls(image, descriptors, descriptor_bytes);
        _exit(126);
    }
    return munmap(image, image_bytes) ? -1 : child;
}
