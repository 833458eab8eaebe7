// SPDX-License-Identifier: BSD-3-Clause OR GPL-2.0
// The registers in MMIO and PCI space.

/* ---- Memory controllers in MMIO space, from Ice Lake on ---- */

enum {
    WINDOW_AT = 0xe0000000,
    SOCKET_SPAN = 1 << 23,
    CONTROLLER_SPAN = 1 << 18,
    FIRST_CHANNEL = 0x22800,
    CHANNEL_SPAN = 0x4000,
    DISCOVERY_AT = 1 << 22
};
static u64 window[SOCKETS * SOCKET_SPAN / 8];

/* Sapphire Rapids describes its boxes in a table: here the CHAs, and two channels for each of four controllers. */
static void describe_boxes(int socket) {
    u64* entry = &window[(socket * SOCKET_SPAN + DISCOVERY_AT) / 8];

    entry[0] = 4 << 8 | (CHAS + 8) << 16, entry[1] = 0x2ff0;
    for (u64 i = 0; i < CHAS; i++) entry += 4, entry[0] = 0x08300204, entry[1] = 0x2000 + 0x10 * i, entry[2] = i << 16;
    for (u64 i = 0; i < 8; i++) {
        entry += 4, entry[0] = 0x08304004 | 1ULL << 62, entry[2] = 6 | i << 16;
        entry[1] = WINDOW_AT + socket * SOCKET_SPAN + i / 2 * CONTROLLER_SPAN + FIRST_CHANNEL + i % 2 * CHANNEL_SPAN;
    }
}

void* fakehw_map(u64 physical) {
    if (physical - WINDOW_AT >= sizeof(window)) return NULL;
    describe_boxes((physical - WINDOW_AT) / SOCKET_SPAN);
    return (char*)window + (physical - WINDOW_AT);
}

int fakehw_owns(const volatile void* address) { return (size_t)((char*)address - (char*)window) < sizeof(window); }

static int mmio_access(size_t at, int writes) {
    const int socket = at / SOCKET_SPAN, first = at % SOCKET_SPAN / CONTROLLER_SPAN * 3;
    const u32 inside = at % CONTROLLER_SPAN, offset = (inside - FIRST_CHANNEL) % CHANNEL_SPAN;
    struct box* box = &uncores[socket].imc[first + (inside - FIRST_CHANNEL) / CHANNEL_SPAN % 3];
    u64 written = *(u32*)((char*)window + at);

    if (inside == 0x2290 || inside == 0x2298) window[at / 8] = 2 * channel_lines(socket, 0, inside == 0x2298);
    if (inside < FIRST_CHANNEL) return 0;
    if (writes && (offset == 0 || offset - 0x40 < 16))
        box_access(socket, box, offset ? CONTROL + (offset - 0x40) / 4 : WHOLE_BOX, &written, 1);
    if (writes && offset == 0) window[at / 8] &= ~3ULL; /* the reset bits clear themselves */
    if (!writes && offset - 8 < 32) box_access(socket, box, VALUE + (offset - 8) / 8, &window[at / 8], 0);
    return 0;
}

void fakehw_mmio(const volatile void* address, int writes) {
    if (fakehw_owns(address)) LOCKED(mmio_access((char*)address - (char*)window, writes));
}

/* ---- PCI devices, on bus 0x7e for socket 0 and 0xfe for socket 1 ---- */

enum role { FILLER, UBOX, CAPABILITIES, CONTROLLERS, DISCOVERY, MAILBOX, CHANNEL };
static const struct function {
    enum model model;
    u8 devfn;
    u16 id;
    int role;
} functions[] = {
    {SKX, 0x00, 0x2014, UBOX},        {SKX, 0x08, 0x2083, CAPABILITIES}, {SKX, 0x50, 0x2040, FILLER},
    {SKX, 0x52, 0x2042, CHANNEL},     {SKX, 0x56, 0x2046, CHANNEL + 1},  {SKX, 0x58, 0x2048, FILLER},
    {SKX, 0x5a, 0x204a, CHANNEL + 2}, {SKX, 0x60, 0x2040, FILLER},       {SKX, 0x62, 0x2042, CHANNEL + 3},
    {SKX, 0x66, 0x2046, CHANNEL + 4}, {SKX, 0x68, 0x2048, FILLER},       {SKX, 0x6a, 0x204a, CHANNEL + 5},
    {ICX, 0x00, 0x3450, UBOX},        {ICX, 0x08, 0x345b, CAPABILITIES}, {ICX, 0x10, 0x3451, CONTROLLERS},
    {SPR, 0x00, 0x3250, UBOX},        {SPR, 0x08, 0x09a7, DISCOVERY},    {SPR, 0x10, 0x3251, CONTROLLERS},
    {ZEN4, 0x00, 0x14a4, MAILBOX},    {ZEN4, 0x08, 0x14b0, FILLER},      {ZEN4, 0x10, 0x14b1, FILLER},
};

static int channel_config(int socket, struct box* box, u32 offset, u32* word, int writes) {
    u64 value = *word;

    if (offset == 0xf4 || offset - 0xd8 < 16)
        box_access(socket, box, offset == 0xf4 ? WHOLE_BOX : CONTROL + (offset - 0xd8) / 4, &value, writes);
    else if (offset - 0xa0 < 32 && offset % 8 == 0)
        box_access(socket, box, VALUE + (offset - 0xa0) / 8, &value, 0);
    else if (offset - 0xa0 < 32)
        value = box->counter[(offset - 0xa0) / 8].value >> 32; /* as it was when the lower half was read */
    else
        value = 0;
    *word = value;
    return 1;
}

/* HSMP, behind a pair of registers for an address and its data. The limit is kept, and throttles nothing. */
enum { HIGHEST_MILLIWATTS = 280000 };
static struct mailbox {
    u32 address, status, word, milliwatts;
} mailboxes[SOCKETS] = {{.milliwatts = HIGHEST_MILLIWATTS}, {.milliwatts = HIGHEST_MILLIWATTS}};

static void answer_message(struct mailbox* box, u32 message) {
    box->status = 1;
    switch (message) {
    case 1: ++box->word; break;   /* the driver's test */
    case 3: box->word = 5; break; /* the protocol's version */
    case 5: box->milliwatts = min_t(u32, box->word, HIGHEST_MILLIWATTS); break;
    case 6: box->word = box->milliwatts; break;
    case 7: box->word = HIGHEST_MILLIWATTS; break;
    default: box->status = 0xfe;
    }
}

static int mailbox_config(struct mailbox* box, u32 offset, u32* value, int writes) {
    u32* reg = offset == 0xc4              ? &box->address
               : box->address == 0x3b10980 ? &box->status
               : box->address == 0x3b109e0 ? &box->word
                                           : NULL;

    if (reg && writes) *reg = *value;
    if (!writes) *value = reg ? *reg : 0;
    if (!reg && writes && box->address == 0x3b10534) answer_message(box, *value);
    return 1;
}

static u32 config_word(const struct function* function, int socket, u32 offset) {
    const u32 base = WINDOW_AT + socket * SOCKET_SPAN;

    switch (offset < 0x10 ? offset : function->role << 12 | offset) {
    case 0x0: return function->id << 16 | (model() == ZEN4 ? 0x1022 : 0x8086);
    case 0x8: return function->role == DISCOVERY ? 0x06000000 : 0x08800000;
    case 0xc: return 0x00800000; /* may have several functions */
    case UBOX << 12 | 0xc0: return socket;
    case UBOX << 12 | 0xd4: return 0xfac688; /* node n is package n */
    case CAPABILITIES << 12 | 0x9c: return BIT(CHAS) - 1;
    case CONTROLLERS << 12 | 0xd0: return base >> 23;
    case CONTROLLERS << 12 | 0xd8 ... CONTROLLERS << 12 | 0xe4: return (offset - 0xd8) / 4 * CONTROLLER_SPAN >> 12;
    case DISCOVERY << 12 | 0x10: return base + DISCOVERY_AT;
    case DISCOVERY << 12 | 0x100: return 0x00010023;
    case DISCOVERY << 12 | 0x108: return 1;
    }
    return 0;
}

int fakehw_pci(u32 bus, u32 devfn, int offset, int size, u32* value, int writes) {
    const int socket = bus >> 7;

    for (const struct function* f = functions; bus % 128 == 0x7e && f < functions + ARRAY_SIZE(functions); f++) {
        if (f->model != model() || f->devfn != devfn) continue;
        if (f->role == MAILBOX && (offset == 0xc4 || offset == 0xc8))
            return LOCKED(mailbox_config(&mailboxes[socket], offset, value, writes));
        if (f->role >= CHANNEL && offset >= 0xa0)
            return LOCKED(channel_config(socket, &uncores[socket].imc[f->role - CHANNEL], offset, value, writes));
        *value = config_word(f, socket, offset & ~3) >> offset % 4 * 8 & (BIT_ULL(8 * size) - 1);
        return 1;
    }
    return 0;
}
