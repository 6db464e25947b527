// Reading a tile of the user's table where it lies.

// A float32 from its bits, so that denormals survive.
INLINE f64 widen(u32 bits) {
    i64 exponent = (bits >> 23) & 255, mantissa = bits & 0x7FFFFF;
    f64 size = exponent == 0 ? (f64)mantissa * power_of_two(-149)
                             : float_of(((exponent == 255 ? 2047 : exponent + 896) << 52) | (mantissa << 29));
    return bits >> 31 ? -size : size;
}

INLINE f64 read(const Tile& tile, i64 row, i64 column) {
    const char* address = (const char*)tile.values + row * tile.row_stride + column * tile.column_stride;
    return tile.is_double ? *(const f64*)address : widen(*(const u32*)address);
}
