// Arithmetic that reads the same for float, double and their complex forms.

template <class T> struct ScalarKind {
    using Real = T;
    using Wide = double;
};
template <class R> struct ScalarKind<Complex<R>> {
    using Real = R;
    using Wide = Complex<double>;
};
template <class T> using RealOf = typename ScalarKind<T>::Real;
template <class T> using WideOf = typename ScalarKind<T>::Wide;
template <class T> constexpr bool IS_COMPLEX = sizeof(T) != sizeof(RealOf<T>);

template <class R> DEVICE R real_part(R x) { return x; }
template <class R> DEVICE R real_part(Complex<R> z) { return z.re; }
template <class R> DEVICE R imaginary_part(R) { return 0; }
template <class R> DEVICE R imaginary_part(Complex<R> z) { return z.im; }

// The number re + i im; a real type drops im.
template <class T> DEVICE T from_parts(RealOf<T> re, RealOf<T> im = 0) {
    if constexpr (IS_COMPLEX<T>) return {re, im};
    else return re;
}

// The nearest number of another scalar type.
template <class To, class T> DEVICE To cast(T x) { return from_parts<To>(real_part(x), imaginary_part(x)); }

template <class T> DEVICE T conjugate(T x) { return from_parts<T>(real_part(x), -imaginary_part(x)); }

template <class R> DEVICE R abs_squared(R x) { return x * x; }
template <class R> DEVICE R abs_squared(Complex<R> z) { return z.re * z.re + z.im * z.im; }

template <class R> DEVICE Complex<R> operator-(Complex<R> z) { return {-z.re, -z.im}; }
template <class R> DEVICE Complex<R> operator*(Complex<R> z, R x) { return {z.re * x, z.im * x}; }
template <class R> DEVICE Complex<R> operator*(Complex<R> a, Complex<R> b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

// a b + c
template <class R> DEVICE R multiply_add(R a, R b, R c) { return fma(a, b, c); }
template <class R> DEVICE Complex<R> multiply_add(Complex<R> a, Complex<R> b, Complex<R> c) {
    return {fma(-a.im, b.im, fma(a.re, b.re, c.re)), fma(a.im, b.re, fma(a.re, b.im, c.im))};
}
