"""The wgpu device: WGSL compute shaders on Vulkan, Metal, Direct3D 12 or OpenGL."""
