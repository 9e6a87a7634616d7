import json
import resource
import subprocess

import pytest

MESSAGES = [
    "hipMalloc ( 0x7ff,cf7,eb4,c78, 1048576 )",
    "hipMalloc: Returned hipSuccess : 0x7f0,000,200,000: duration: 9 us",
    "hipModuleLaunchKernel ( 0x1, 1, 1, 1, 64, 1, 1, 0, stream:0x20 )",
    "Arg0: float* data = ptr:0x7f0000200000 obj:[0x7f0000200000-0x7f0000300000]",
    "ShaderName : scale_rows",
    "hipModuleLaunchKernel: Returned hipSuccess : ",
    "hipStreamSynchronize ( stream:0x30 )",
    "hipStreamSynchronize: Returned hipSuccess : ",
    "hipStreamQuery: Returned hipErrorNotReady : ",
]
FREE = ["hipFree ( 0x7f0,000,200,000 )", "hipFree: Returned hipSuccess : "]


def log(messages, address=None):
    text = "".join(
        f":3:hip_api.cpp :12 : 99 us: [pid:1 tid:0x7f] {message}\n" for message in messages
    )
    fault = f"Memory access fault by GPU node-1 on address {address}. Reason: Page not present.\n"
    return text + (fault if address else "")


def findings(ulpwise, text, status=1):
    return json.loads(ulpwise("triage", "--json", "-", input=text, status=status).stdout)[
        "findings"
    ]


def test_the_upstream_memory_fault(ulpwise, outside_data):
    text = (outside_data / "sources/hip-memory-fault.log").read_text()
    fault, error, unknown = findings(ulpwise, text)
    assert "CUEW initialization failed" in unknown["seen"][0]
    seen, inferred = "\n".join(fault["seen"]), "\n".join(fault["inferred"])
    for words in (
        "0x7f10a49a7000",
        "no logged allocation holds it",
        "3.6 GB",
        "3 kernels",
        "work_size = 1607",
        "2720",
    ):
        assert words in seen
    assert "kernel_gpu_integrator_shade_shadow" in fault["seen"][-1] and "wrapped" not in seen
    assert "plus 2^32 lies in the live allocation at 0x7f11a4800000" in inferred
    assert error["seen"] == ["hipDeviceGetAttribute returned hipErrorInvalidValue"]


def test_the_upstream_softmax_cache(ulpwise, outside_data):
    text = (outside_data / "sources/miopen-softmax-dtype.txt").read_text()
    [finding] = findings(ulpwise, text)
    assert "the second launch of SoftmaxForward reused" in finding["seen"][0]
    assert "half* arguments for 5 elements in 20-byte buffers" in finding["seen"][1]
    assert findings(ulpwise, text.replace("\n", " ")) == [finding]
    findings(ulpwise, text.replace("014]", "00a]"), status=0)


@pytest.mark.parametrize(
    ("messages", "address", "words"),
    [
        (MESSAGES, "0x7f0000300000", "overrun of the allocation at 0x7f0000200000"),
        (MESSAGES + FREE, "0x7f0000201000", "use after free"),
        (MESSAGES, "(nil)", "null pointer"),
    ],
)
def test_other_faults_however_the_log_was_pasted(ulpwise, messages, address, words):
    clean = log(messages, address)
    [finding] = findings(ulpwise, clean)
    assert words in finding["inferred"][0] and "scale_rows" in finding["seen"][-1]
    assert findings(ulpwise, clean.replace(" ", "\u00a0")) == [finding]
    for pasted in (
        clean.replace("\n", " "),
        "\ufeff" + clean.replace("\n", "\r\n\r\n"),
        clean.replace("] ", "] \x1b[32m").replace("\n", "\x1b[0m\n"),
        clean.replace("] ", "] [32m").replace("\n", "[0m\n"),
        "x" * 65500 + clean.replace("\n", "\nepoch 3: loss=0.5 "),
    ):
        assert findings(ulpwise, pasted) == [finding]


RUNTIME = ":0:rocdevice.cpp :23: 99 us: "
WHERE = "[host: h, GPU index: 0, faulting addr: 0x7f0000300000, kernel: gather<float, 4>]"


@pytest.mark.parametrize(
    ("line", "kind", "words"),
    [
        (
            "HW Exception by GPU node-1 (Agent handle: 0x1) reason :GPU Hang",
            "hardware-exception",
            "did not end",
        ),
        (
            RUNTIME + "Device::callbackQueue aborting with status: 0x100f",
            "queue-abort",
            "INVALID_ISA",
        ),
        (
            RUNTIME + "Callback: Queue 0x7f aborting with error : HSA_STATUS_ERROR_EXCEPTION: x",
            "queue-abort",
            "trapped",
        ),
        (
            " 41%|##  | 41/100 [00:05]Warning: Queue error - HSA_STATUS_ERROR_MEMORY_FAULT",
            "queue-abort",
            "no access",
        ),
        (RUNTIME + "Memory Fault Error " + WHERE, "memory-fault", "the kernel gather<float, 4>"),
        (WHERE, "memory-fault", "overrun"),
        (
            "Memory critical error by agent node-0 on address 0x1. Reason: Memory in use.",
            "memory-error",
            "/dev/kfd",
        ),
    ],
)
def test_each_fatal_message_is_a_finding_with_the_kernel(ulpwise, line, kind, words):
    [finding] = findings(ulpwise, log(MESSAGES) + line)
    text = " ".join(finding["seen"] + finding["inferred"])
    assert finding["kind"] == kind and words in text and "scale_rows" in text


@pytest.mark.parametrize(
    "line",
    [
        RUNTIME + "Something new went wrong",
        "Aborted (core dumped)",
    ],
)
def test_a_log_with_an_error_line_that_is_not_understood_is_not_clean(ulpwise, line):
    [finding] = findings(ulpwise, log(MESSAGES) + line + "\n")
    assert finding["kind"] == "unknown-error" and line.endswith(finding["seen"][0])


@pytest.mark.parametrize(
    ("text", "kind", "words"),
    [
        ("RuntimeError: HIP error: invalid device function", "framework-error", "this chip"),
        ("torch.AcceleratorError: HIP error: an illegal memory access was", "framework-error",
         "AMD_SERIALIZE_KERNEL"),
        ("torch.OutOfMemoryError: HIP out of memory. Tried to", "framework-error", "ran out"),
        ("rocBLAS error: Cannot read /x/TensileLibrary.dat", "blas-error", "this chip"),
        ("MIOpen(HIP): Error [Do] 'amd_comgr_do_action' 1", "miopen-error", "compile"),
        ("MIOpen: Error [BuildHip] 6\na.hpp:1:2: fatal error: 'cmath' file not found\n"
         "RuntimeError: miopenStatusUnknownError", "miopen-error", "lacks a header"),
        ("[9.1] amdgpu 0000:03:00.0: amdgpu: GPU reset begin!", "gpu-reset", "did not end"),
    ],
)  # fmt: skip
def test_a_librarys_or_a_frameworks_own_error(ulpwise, text, kind, words):
    [finding] = findings(ulpwise, text)
    assert finding["kind"] == kind and words in " ".join(finding["inferred"])


def test_the_kernel_logs_page_faults_are_one_finding(ulpwise):
    def fault(page, status):
        return "".join(
            f"[ 12.5] amdgpu 0000:c3:00.0: amdgpu: {line}\n"
            for line in (
                "[gfxhub0] no-retry page fault (src_id:0 ring:24 vmid:3 pasid:7)",
                " for process train pid 4 thread train pid 4)",
                f"  in page starting at address {page:#018x} from IH client 0x1b (UTCL2)",
                f"VM_L2_PROTECTION_FAULT_STATUS:{status:#010x}",
                "\t Faulty UTCL2 client ID: TCP (0x8)",
                "\t WALKER_ERROR: 0x0",
            )
        )

    text = fault(0x7F0000301000, 0x341051) + fault(0x7F0000300000, 0)
    [alone] = findings(ulpwise, text)
    assert alone["kind"] == "page-fault" and alone["seen"][:5] == [
        "the driver logged 2 page faults, first at 0x7f0000301000, "
        "from 0x7f0000300000 to 0x7f0000301000",
        "by a kernel's load or store (TCP)",
        "in the process train",
        "on a write",
        "on the GPU at 0000:c3:00.0",
    ]
    assert "on a read" in findings(ulpwise, fault(0x1000, 0x301031))[0]["seen"]
    assert "overrun of the allocation" in findings(ulpwise, log(MESSAGES) + text)[0]["inferred"][0]


def test_the_outside_crash_logs_name_their_kernels(ulpwise, outside_data):
    for name in ("gpu-hang", "invalid-isa", "memory-fault-error", "queue-error"):
        path = outside_data / "amd" / f"{name}.log"
        text = ulpwise("triage", path, status=1).stdout
        assert ("gather_pages" if "fault" in path.name else "scale_rows") in text
        assert "unknown-error" not in text
    for name, kind in (("dmesg-page-fault", "page-fault"), ("miopen-compile", "miopen-error")):
        [finding] = findings(ulpwise, (outside_data / "amd" / f"{name}.log").read_text())
        assert finding["kind"] == kind


def test_the_drivers_other_lines_are_a_log_too(ulpwise):
    line = "[9.1] amdgpu 0000:03:00.0: amdgpu: {}\n".format
    assert findings(ulpwise, line("SMU is initialized successfully!"), status=0) == []
    [finding] = findings(ulpwise, line("MES failed to respond to msg=REMOVE_QUEUE"))
    assert finding["kind"] == "unknown-error" and "MES failed" in finding["seen"][0]


def test_exit_statuses_and_a_log_cut_short(ulpwise):
    assert findings(ulpwise, log(MESSAGES), status=0) == []
    assert "no line of the HIP runtime" in ulpwise("triage", "-", input="hello\n", status=2).stderr
    whole = log(MESSAGES, "0x7f0000300000")
    assert "cut short" in findings(ulpwise, whole[: whole.index("300000. ")])[0]["seen"][0]


def test_a_long_log_needs_little_memory(ulpwise):
    def limit_memory():
        resource.setrlimit(resource.RLIMIT_AS, (64 << 20, 64 << 20))

    chunk = (log(MESSAGES + FREE).replace("\n", " ") * 1000).encode()
    with subprocess.Popen(
        [ulpwise.path, "triage", "-"], stdin=subprocess.PIPE, preexec_fn=limit_memory
    ) as reader:
        for _ in range(100):
            reader.stdin.write(chunk)
    assert reader.returncode == 0
