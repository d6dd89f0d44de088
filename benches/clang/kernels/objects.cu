// Virtual calls, function pointers, recursion and calls that stay calls.
#include "common.h"

struct Vector {
  float x, y, z;
  __device__ Vector operator-(Vector o) const { return {x - o.x, y - o.y, z - o.z}; }
  __device__ float dot(Vector o) const { return x * o.x + y * o.y + z * o.z; }
};
struct Shape { __device__ virtual float distance(Vector point) const = 0; };
struct Sphere : Shape {
  Vector centre;
  __device__ Sphere(Vector centre) : centre(centre) {}
  __device__ float distance(Vector point) const override { return sqrtf((point - centre).dot(point - centre)) - 1; }
};
struct Plane : Shape {
  Vector normal;
  __device__ Plane(Vector normal) : normal(normal) {}
  __device__ float distance(Vector point) const override { return point.dot(normal); }
};

KERNEL(virtual_march) {
  Sphere sphere(((const Vector *)x)[0]);
  Plane plane(((const Vector *)x)[1]);
  const Shape *shape = keys[THREAD] & 1 ? (Shape *)&sphere : &plane;
  Vector point = ((const Vector *)x)[THREAD];
  for (int step = 0; step < n / 16384; step++) point.z += shape->distance(point);
  y[THREAD] = point.z;
}

KERNEL(virtual_known) {
  Sphere sphere(((const Vector *)x)[0]);
  const Shape &shape = sphere;
  y[THREAD] = shape.distance(((const Vector *)x)[THREAD]);
}

__device__ float relu(float v) { return fmaxf(v, 0); }
__device__ float sigmoid(float v) { return 1 / (1 + expf(-v)); }
__device__ float square(float v) { return v * v; }
__device__ float (*activations[])(float) = {relu, sigmoid, square};
KERNEL(function_table) { y[THREAD] = activations[(unsigned)keys[THREAD] % 3](x[THREAD]); }

__device__ float subtree_sum(const float *nodes, int node, int end) {
  return node >= end ? 0 : nodes[node] + subtree_sum(nodes, 2 * node + 1, end) * subtree_sum(nodes, 2 * node + 2, end);
}
KERNEL(recursion) { y[THREAD] = subtree_sum(x + THREAD, 0, keys[THREAD] & 15); }

__device__ __noinline__ Vector reflect(Vector ray, const Vector &normal) {
  float twice = 2 * ray.dot(normal);
  return ray - Vector{normal.x * twice, normal.y * twice, normal.z * twice};
}
KERNEL(outlined_call) { ((Vector *)y)[THREAD] = reflect(((const Vector *)x)[THREAD], ((const Vector *)x)[n]); }

KERNEL(traverse_with_stack) {
  int stack[32], depth = 0;
  float nearest = INFINITY;
  stack[depth++] = 0;
  while (depth > 0) {
    int node = stack[--depth];
    if (fabsf(x[node] - x[THREAD]) > nearest) continue;
    if (node >= 255) nearest = fabsf(x[node] - x[THREAD]); else stack[depth++] = 2 * node + 1, stack[depth++] = 2 * node + 2;
  }
  y[THREAD] = nearest;
}

KERNEL(bytecode) {
  float a = x[THREAD], b = 0;
  for (int at = 0; at < n / 8192; at++) switch (keys[at] & 7) {
    case 0: a += b; break;
    case 1: a *= b; break;
    case 2: b = x[at]; break;
    case 3: a = fminf(a, b); break;
    case 4: a /= b; break;
    default: b = -a;
  }
  y[THREAD] = a;
}

struct Settings { float weights[16]; int count; };
extern "C" __global__ void __launch_bounds__(128) by_value(Settings settings, float *y) {
  for (int i = 0; i < settings.count; i++) y[THREAD] *= settings.weights[i];
}
