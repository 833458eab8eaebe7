// The firmware's table of frequencies, for acpi-cpufreq. On Intel, 1 MHz above the nominal frequency stands for turbo.
DefinitionBlock ("", "SSDT", 2, "FAKEHW", "PSTATES", 1)
{
    External (\_SB.CPUS.C000, ProcessorObj)
    External (\_SB.CPUS.C001, ProcessorObj)
    External (\_SB.CPUS.C002, ProcessorObj)
    External (\_SB.CPUS.C003, ProcessorObj)

    // The control and the status register, both the processor's own.
    Name (REGS, Package () {
        ResourceTemplate () { Register (FFixedHW, 0, 0, 0) },
        ResourceTemplate () { Register (FFixedHW, 0, 0, 0) }})
    // MHz, mW, two latencies, and the values of the two registers.
    Name (STAT, Package () {
#ifdef AMD
        Package () {2500, 0, 10, 10, 0, 0},
        Package () {2200, 0, 10, 10, 1, 1},
        Package () {1500, 0, 10, 10, 2, 2}
#else
        Package () {2401, 0, 10, 10, 0x1e00, 0x1e00},
        Package () {2400, 0, 10, 10, 0x1800, 0x1800},
        Package () {2200, 0, 10, 10, 0x1600, 0x1600},
        Package () {1500, 0, 10, 10, 0x0f00, 0x0f00}
#endif
    })

    Scope (\_SB.CPUS.C000) { Method (_PCT) { Return (REGS) } Method (_PSS) { Return (STAT) } }
    Scope (\_SB.CPUS.C001) { Method (_PCT) { Return (REGS) } Method (_PSS) { Return (STAT) } }
    Scope (\_SB.CPUS.C002) { Method (_PCT) { Return (REGS) } Method (_PSS) { Return (STAT) } }
    Scope (\_SB.CPUS.C003) { Method (_PCT) { Return (REGS) } Method (_PSS) { Return (STAT) } }
}
