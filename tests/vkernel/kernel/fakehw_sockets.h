// SPDX-License-Identifier: BSD-3-Clause OR GPL-2.0
// The sockets' energy and uncore counters, and the way into all MSRs.

/* An idle socket reads 0.2 GB/s, and writes 0.1. */
static struct usage socket_usage(int socket, u64 until) {
    struct usage sum = {idle_package_w[socket] * until, idle_dram_w[socket] * until, until / 5, until / 10};
    int cpu;

    for_each_online_cpu(cpu) {
        struct core* core = &cores[cpu];

        if (socket_of(cpu) != socket) continue;
        arch_spin_lock(&core->lock);
        sum.package_nj += core->usage.package_nj;
        sum.dram_nj += core->usage.dram_nj;
        sum.read_bytes += core->usage.read_bytes;
        sum.write_bytes += core->usage.write_bytes;
        if (core->is_user) add_usage(&sum, &activities[core->label % 4], now() - core->since);
        arch_spin_unlock(&core->lock);
    }
    return sum;
}

static u64 uncore_ratio(int socket) {
    const u64 limits = uncores[socket].limits;

    return min(max(free_uncore_ratio[socket], limits >> 8 & 0x7f), limits & 0x7f);
}

static u64 uncore_clocks(int socket) {
    struct uncore* uncore = &uncores[socket];
    const u64 ns = (now() - uncore->clocks_since) / 10 * 10;

    uncore->clocks_since += ns;
    return uncore->clocks += ns / 10 * uncore_ratio(socket);
}

/* On Ice Lake every third channel is absent. */
static u64 channel_lines(int socket, int channel, bool written) {
    const struct usage usage = socket_usage(socket, now());
    const u64 channels = model() == SKX ? 6 : model() == ZEN4 ? 4 : 8;

    if (model() == ICX && channel % 3 == 2) return 0;
    return (written ? usage.write_bytes : usage.read_bytes) / 64 / channels;
}

/* All that the event would have counted since the start. */
static u64 box_event(int socket, struct box* box, u64 control) {
    struct uncore* uncore = &uncores[socket];
    const u64 code = control & 0xffff, channel = box - uncore->imc;

    if (model() == ZEN4 && control & BIT(31) && (code == 0x10a || code == 0x20a))
        return channel_lines(socket, channel, code == 0x20a);
    if (model() != SPR && !(control & BIT(22))) return 0;
    if (box < uncore->imc)
        return box == &uncore->ubox       ? (control ? uncore_clocks(socket) : 0)
               : code == (model() == SPR) ? uncore_clocks(socket)
                                          : 0;
    if (code == (model() == SKX ? 0x0304 : model() == ICX ? 0x0f04 : 0xcf05))
        return channel_lines(socket, channel, false);
    if (code == (model() == SKX ? 0x0c04 : model() == ICX ? 0x3004 : 0xf005))
        return channel_lines(socket, channel, true);
    return 0;
}

static void advance_box(int socket, struct box* box, bool counts) {
    for (int i = 0; i < 4; i++) {
        const u64 total = box_event(socket, box, box->counter[i].control);

        if (counts && !box->frozen) box->counter[i].value = (box->counter[i].value + total - box->last[i]) & WIDTH_MASK;
        box->last[i] = total;
    }
}

enum box_register { CONTROL = 0, VALUE = 4, WHOLE_BOX = 8 };

static int box_access(int socket, struct box* box, int which, u64* value, int writes) {
    const int freeze = model() == SPR ? 0 : 8, reset = model() == SPR ? 8 : 0;

    advance_box(socket, box, true);
    if (which < WHOLE_BOX) {
        transfer(which < VALUE ? &box->counter[which].control : &box->counter[which - VALUE].value, value, writes);
    } else if (!writes) {
        *value = box->frozen << freeze;
    } else {
        box->frozen = *value >> freeze & 1;
        for (int i = 0; i < 4 && *value >> reset & 3; i++) box->counter[i] = (struct counter){};
    }
    if (writes) advance_box(socket, box, false);
    return 1;
}

/* With N in /sys/module/fakehw/parameters/wrap_at_s, an idle socket's energy counters wrap N seconds after the start.
 */
static uint wrap_at_s;
module_param(wrap_at_s, uint, 0644);

/* The idle part of the energy moves 1,024 times a second. */
static u64 energy(int socket, bool dram) {
    const struct usage usage = socket_usage(socket, now() / 976562 * 976562);
    const u32 steps_per_joule = dram && model() != SPR ? 1 << 16 : 1 << 14;

    return (u32)(mul_u64_u32_div(dram ? usage.dram_nj : usage.package_nj, steps_per_joule, NSEC_PER_SEC) -
                 (dram ? idle_dram_w : idle_package_w)[socket] * wrap_at_s * steps_per_joule);
}

/* 235 W for 1 s, and 282 W. They are kept, and throttle nothing. */
static u64 power_limits[SOCKETS] = {0x000388d000158758, 0x000388d000158758};
static bool cap_locked;
module_param(cap_locked, bool, 0444);

static int socket_msr(u32 address, u64* value, int writes) {
    const int socket = socket_of(raw_smp_processor_id());
    const u32 ubox = model() == SPR ? 0x2fde : 0x703, first_cha = model() == SPR ? 0x2000 : 0xe00;
    const u32 cha_step = model() == ICX ? 0xe : 0x10, first_control = model() == SPR ? 2 : 1;
    struct uncore* uncore = &uncores[socket];

    switch (address) {
    case 0x606:
    case 0xc0010299: return constant(0xa0e03, value, writes);
    case 0x611:
    case 0xc001029a:
    case 0xc001029b: return constant(energy(socket, false), value, writes);
    case 0x619: return constant(energy(socket, true), value, writes);
    case 0x621: return constant(uncore_ratio(socket), value, writes);
    case 0x2ffe: return constant(CHAS, value, writes);
    case 0x610:
        if (cap_locked) return constant(power_limits[socket] | BIT_ULL(63), value, writes);
        return transfer(&power_limits[socket], value, writes);
    case 0x614: return constant(235 * 8, value, writes);
    case 0x620: uncore_clocks(socket); return transfer(&uncore->limits, value, writes);
    case 0xc0010800 ... 0xc001081f:
        return box_access(socket, &uncore->imc[address >> 3 & 3], (address & 1 ? VALUE : CONTROL) + (address >> 1 & 3),
                          value, writes);
    }
    if (address == ubox || address == ubox + 1)
        return box_access(socket, &uncore->ubox, address == ubox ? CONTROL : VALUE, value, writes);
    if (address - first_cha < CHAS * cha_step) {
        struct box* box = &uncore->cha[(address - first_cha) / cha_step];
        const u32 offset = (address - first_cha) % cha_step;

        if (offset == 0) return box_access(socket, box, WHOLE_BOX, value, writes);
        if (offset - first_control < 4) return box_access(socket, box, CONTROL + offset - first_control, value, writes);
        if (offset - 8 < 4) return box_access(socket, box, VALUE + offset - 8, value, writes);
    }
    return 0;
}

#define LOCKED(call)                    \
    ({                                  \
        unsigned long flags;            \
        int result;                     \
        raw_local_irq_save(flags);      \
        arch_spin_lock(&uncore_lock);   \
        result = call;                  \
        arch_spin_unlock(&uncore_lock); \
        raw_local_irq_restore(flags);   \
        result;                         \
    })

/* The emulator reads any other MSR as 0, and ignores writes. */
int fakehw_msr(u32 address, u64* value, int writes) {
    unsigned long flags;
    int result;

    switch (address) {
    case 0x345: return constant(BIT(13) | (has_metrics() ? BIT(15) : 0), value, writes);
    case 0xce: return constant((u64)LOWEST_RATIO << 40 | BASE_RATIO << 8, value, writes);
    case 0x1ad: return constant(TURBO_RATIO, value, writes);
    case 0x770: *value = has_hwp(); return 1;
    case 0x771: return constant(LOWEST_RATIO << 24 | LOWEST_RATIO << 16 | BASE_RATIO << 8 | TURBO_RATIO, value, writes);
    case 0x199:
    case 0x774:
    case 0xc0010062:
    case 0xc1 ... 0xc8:
    case 0x186 ... 0x18d:
    case 0x309 ... 0x30c:
    case 0x329:
    case 0x38d:
    case 0x38f:
    case 0x4c1 ... 0x4c8:
    case 0xc0000301:
    case 0xc0010200 ... 0xc001020b:
        raw_local_irq_save(flags);
        result = core_msr(address, value, writes);
        raw_local_irq_restore(flags);
        return result;
    case 0x606 ... 0x704:
    case 0xe00 ... 0xe3f:
    case 0x2000 ... 0x2ffe:
    case 0xc0010299 ... 0xc001029b:
    case 0xc0010800 ... 0xc001081f: return LOCKED(socket_msr(address, value, writes));
    }
    return 0;
}

u64 fakehw_rdpmc(u32 index) {
    u64 value = 0;

    if (model() == ZEN4 && index >= 6) return 0;
    fakehw_msr(index & BIT(29) ? 0x329 : index & BIT(30) ? 0x309 + (index & 3) : 0x4c1 + index, &value, 0);
    return value;
}
