// The host functions that scenarios.py calls. stand_in.py knows what each kernel does.

!words = memref<?xi32, strided<[1], offset: ?>>

module attributes {gpu.container_module} {
  gpu.module @kernels {
    // Adds %value to an element for each workgroup, so late that a missing wait shows.
    gpu.func @add(%m: !words, %value: i32) kernel {
      %c0 = arith.constant 0 : i32
      %c1 = arith.constant 1 : i32
      %rounds = arith.constant 2000 : i32
      %at = gpu.block_id x
      scf.for %round = %c0 to %rounds step %c1 : i32 {
        %old = memref.atomic_rmw addi %c0, %m[%at] : (i32, !words) -> i32
      }
      %old = memref.atomic_rmw addi %value, %m[%at] : (i32, !words) -> i32
      gpu.return
    }

    // Raises the flag %me, waits a while for the other, and tells whether that came.
    gpu.func @meet(%m: !words, %me: i32) kernel {
      %c0 = arith.constant 0 : i32
      %c1 = arith.constant 1 : i32
      %rounds = arith.constant 1000000 : i32
      %own = arith.index_cast %me : i32 to index
      %other = affine.apply affine_map<(i) -> (1 - i)>(%own)
      %answer = affine.apply affine_map<(i) -> (2 + i)>(%own)
      %old = memref.atomic_rmw addi %c1, %m[%own] : (i32, !words) -> i32
      %seen:2 = scf.while (%round = %c0) : (i32) -> (i32, i32) {
        %flag = memref.atomic_rmw addi %c0, %m[%other] : (i32, !words) -> i32
        %is_down = arith.cmpi eq, %flag, %c0 : i32
        %has_time = arith.cmpi ult, %round, %rounds : i32
        %more = arith.andi %is_down, %has_time : i1
        scf.condition(%more) %round, %flag : i32, i32
      } do {
      ^bb0(%round: i32, %flag: i32):
        %next = arith.addi %round, %c1 : i32
        scf.yield %next : i32
      }
      memref.store %seen#1, %m[%answer] : !words
      gpu.return
    }
  }

  func.func @queue(%m: !words, %value: i32) {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %n = memref.dim %m, %c0 : !words
    gpu.launch_func @kernels::@add blocks in (%n, %c1, %c1) threads in (%c1, %c1, %c1)
        args(%m : !words, %value : i32)
    return
  }

  func.func @queue_often(%m: !words, %times: i32) {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    scf.for %time = %c0 to %times step %c1 : i32 {
      func.call @queue(%m, %c1) : (!words, i32) -> ()
    }
    return
  }

  func.func @read_after_call(%m: !words, %value: i32) -> i32 {
    %c0 = arith.constant 0 : index
    call @queue(%m, %value) : (!words, i32) -> ()
    %first = memref.load %m[%c0] : !words
    return %first : i32
  }

  // Each trip reads what the one before it has queued.
  func.func @read_in_loop(%m: !words, %times: i32) {
    %first = arith.constant 0 : index
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    scf.for %time = %c0 to %times step %c1 : i32 {
      %value = memref.load %m[%first] : !words
      func.call @queue(%m, %value) : (!words, i32) -> ()
    }
    return
  }

  func.func @read_after_wait(%m: !words, %value: i32) -> i32 {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %start = gpu.wait async
    %done = gpu.launch_func async [%start] @kernels::@add
        blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1) args(%m : !words, %value : i32)
    gpu.wait [%done]
    %first = memref.load %m[%c0] : !words
    return %first : i32
  }

  // Two kernels that wait for each other, then one after both, for which nothing waits.
  func.func @meet_then_add(%m: !words, %value: i32) {
    %c1 = arith.constant 1 : index
    %c4 = arith.constant 4 : index
    %left = arith.constant 0 : i32
    %right = arith.constant 1 : i32
    %a = gpu.wait async
    %a1 = gpu.launch_func async [%a] @kernels::@meet
        blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1) args(%m : !words, %left : i32)
    %b = gpu.wait async
    %b1 = gpu.launch_func async [%b] @kernels::@meet
        blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1) args(%m : !words, %right : i32)
    %both = gpu.wait async [%a1, %b1]
    %done = gpu.launch_func async [%both] @kernels::@add
        blocks in (%c4, %c1, %c1) threads in (%c1, %c1, %c1) args(%m : !words, %value : i32)
    return
  }

  // The first use of @add falls between two kernels that wait for each other.
  func.func @meet_across_a_load(%m: !words, %other: !words) {
    %c1 = arith.constant 1 : index
    %left = arith.constant 0 : i32
    %right = arith.constant 1 : i32
    %a = gpu.wait async
    %b = gpu.wait async
    %a1 = gpu.launch_func async [%a] @kernels::@meet
        blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1) args(%m : !words, %left : i32)
    %b1 = gpu.launch_func async [%b] @kernels::@add
        blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1) args(%other : !words, %right : i32)
    %b2 = gpu.launch_func async [%b1] @kernels::@meet
        blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1) args(%m : !words, %right : i32)
    gpu.wait [%a1, %b2]
    return
  }

  // Adds 1 before and after a launch of %blocks workgroups, which use a workspace of %bytes.
  func.func @with_workspace(%m: !words, %bytes: i32, %blocks: i32) {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %one = arith.constant 1 : i32
    %size = arith.index_cast %bytes : i32 to index
    %grid = arith.index_cast %blocks : i32 to index
    %memory = lane.workspace %size
    %view = memref.view %memory[%c0][] : memref<?xi8> to memref<4xi32>
    %words = memref.cast %view : memref<4xi32> to !words
    %start = gpu.wait async
    %first = gpu.launch_func async [%start] @kernels::@add
        blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1) args(%m : !words, %one : i32)
    %second = gpu.launch_func async [%first] @kernels::@add
        blocks in (%grid, %c1, %c1) threads in (%c1, %c1, %c1) args(%words : !words, %one : i32)
    %third = gpu.launch_func async [%second] @kernels::@add
        blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1) args(%m : !words, %one : i32)
    gpu.wait [%third]
    return
  }

  memref.global "private" @total : memref<1xi32> = dense<100>

  func.func @accumulate(%value: i32) -> i32 {
    %c0 = arith.constant 0 : index
    %total = lane.device_global @total : memref<1xi32>
    %words = memref.cast %total : memref<1xi32> to !words
    call @queue(%words, %value) : (!words, i32) -> ()
    %copy = memref.alloca() : memref<1xi32>
    gpu.memcpy %copy, %total : memref<1xi32>, memref<1xi32>
    %result = memref.load %copy[%c0] : memref<1xi32>
    return %result : i32
  }

  func.func @count_multiprocessors() -> i32 {
    %count = lane.multiprocessors
    %result = arith.index_cast %count : index to i32
    return %result : i32
  }

  func.func @count_clusters(%size: i32) -> i32 {
    %peers = arith.index_cast %size : i32 to index
    %count = lane.resident_clusters %peers
    %result = arith.index_cast %count : index to i32
    return %result : i32
  }

  // Fills memory on the device with words, then with halves, and copies each back.
  func.func @fill(%m: !words, %value: i32) -> i32 {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %half = arith.trunci %value : i32 to i16
    %words = gpu.alloc () : memref<2xi32>
    %halves = gpu.alloc () : memref<2xi16>
    %word = memref.alloca() : memref<2xi32>
    %pair = memref.alloca() : memref<2xi16>
    gpu.memset %words, %value : memref<2xi32>, i32
    gpu.memset %halves, %half : memref<2xi16>, i16
    gpu.memcpy %word, %words : memref<2xi32>, memref<2xi32>
    gpu.memcpy %pair, %halves : memref<2xi16>, memref<2xi16>
    %0 = memref.load %word[%c1] : memref<2xi32>
    memref.store %0, %m[%c0] : !words
    %1 = memref.load %pair[%c1] : memref<2xi16>
    %2 = arith.extui %1 : i16 to i32
    // The kernel is still to run when its memory is given back.
    %view = memref.cast %words : memref<2xi32> to !words
    %start = gpu.wait async
    %added = gpu.launch_func async [%start] @kernels::@add
        blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1) args(%view : !words, %value : i32)
    %freed = gpu.dealloc async [%added] %words : memref<2xi32>
    gpu.wait [%freed]
    gpu.dealloc %halves : memref<2xi16>
    return %2 : i32
  }

  func.func @register(%m: !words) {
    %any = memref.cast %m : !words to memref<*xi32>
    gpu.host_register %any : memref<*xi32>
    return
  }

  func.func @unregister(%m: !words) {
    %any = memref.cast %m : !words to memref<*xi32>
    gpu.host_unregister %any : memref<*xi32>
    return
  }

  func.func private @mgpuMemGetDeviceMemRef1dInt32(!words) -> !words

  func.func @add_by_device_address(%m: !words, %value: i32) {
    %mapped = call @mgpuMemGetDeviceMemRef1dInt32(%m) : (!words) -> !words
    call @queue(%mapped, %value) : (!words, i32) -> ()
    return
  }

  func.func @use_device(%device: i32) {
    gpu.set_default_device %device
    return
  }
}
