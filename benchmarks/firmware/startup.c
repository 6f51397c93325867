/* The least that boots QEMU's mps2-an386. Newlib's semihosting does the rest. */

#include <stdint.h>
#include <unistd.h>

#define COPROCESSOR_ACCESS (*(volatile uint32_t *)0xE000ED88)
#define TOP_OF_RAM 0x20400000

void _start(void);

static void reset(void)
{
    COPROCESSOR_ACCESS |= 0xF << 20; /* Turn the FPU on. */
    _start();
}

static void fault(void)
{
    _exit(99);
}

__attribute__((used, section(".vectors"))) static const struct {
    uint32_t stack;
    void (*handlers[3])(void);
} vectors = {TOP_OF_RAM, {reset, fault, fault}};
