"""A link with a key is encrypted, with a key that is secret, or it does not run."""

import pytest
from links import fill, upstream
from mocks import preloading

REFUSING = """
#include <zmq.h>
int zmq_setsockopt(void *socket, int option, const void *value, size_t size)
{
    if (!(%s))
        return REAL(zmq_setsockopt)(socket, option, value, size);
    errno = EINVAL;
    return -1;
}
"""
NO_CURVE_OPTIONS = REFUSING % "option >= ZMQ_CURVE_SERVER && option <= ZMQ_CURVE_SERVERKEY"
NO_CURVE_KEYS = (
    "int zmq_curve_public(char *public, const char *secret) { errno = ENOTSUP; return -1; }"
)
NO_CURVE = NO_CURVE_OPTIONS + NO_CURVE_KEYS + "int zmq_has(const char *what) { return 0; }"


@pytest.mark.parametrize("mock", [NO_CURVE, NO_CURVE_OPTIONS], ids=["all", "options"])
def test_a_key_never_falls_back_to_plain(site, mock):
    key = site.run("keygen", "key").out.strip()
    plain = upstream(site)
    fill("p", 1, 10, plain)
    env = preloading(site, mock)
    done = site.run("notify", plain.at, "--once", "--key", key, env=env, status=1)
    assert "CURVE" in done.stderr and not done.out
    keyed = site.relay("keyed", f"KEY ../key\nLISTEN 127.0.0.1:{site.port()}\nALLOW ANY 127.0.0.1")
    done = site.run("run", keyed.config, env=env, status=None)
    assert done.returncode and "CURVE" in done.stderr
    assert "p00000" in site.run("notify", plain.at, "--once", "--since", "1h", env=env).out


def test_without_curve_there_is_no_key_and_check_says_so(site):
    relay = site.relay("b", f'REQUEST ANY ".*" 127.0.0.1:{site.port()} key={"ab" * 32}')
    done = site.run("check", relay.config, env=preloading(site, NO_CURVE), status=None)
    assert done.returncode and "without CURVE" in done.stderr
    for mock in (NO_CURVE, NO_CURVE_KEYS):
        done = site.run("keygen", "key", env=preloading(site, mock), status=1)
        assert "CURVE" in done.stderr and not done.out and not (site.folder / "key").exists()


@pytest.mark.parametrize("option", ["ZMQ_ZAP_DOMAIN", "ZMQ_MAXMSGSIZE", "ZMQ_USE_FD", "ZMQ_LINGER"])
def test_a_relay_does_not_listen_without_any_one_option(site, option):
    relay = site.relay("a", f"LISTEN 127.0.0.1:{site.port()}\nALLOW ANY 127.0.0.1")
    env = preloading(site, REFUSING % f"option == {option}")
    assert "refused socket option" in site.run("run", relay.config, env=env, status=1).stderr


def test_a_secret_key_that_is_open_to_others_is_refused(site):
    key = site.run("keygen", "key").out.strip()
    relay = site.relay("a", f"KEY ../key\nLISTEN 127.0.0.1:{site.port()}\nALLOW ANY 127.0.0.1")
    for mode in (0o644, 0o604, 0o602):
        (site.folder / "key").chmod(mode)
        for words in (
            ["check", relay.config],
            ["run", relay.config],
            ["keygen", "--show", "key"],
            ["notify", f"127.0.0.1:{site.port()}", "--once", "--key", key, "--secret", "key"],
        ):
            done = site.run(*words, status=None)
            assert done.returncode and "chmod 600" in done.stderr
    for mode in (0o400, 0o640):
        (site.folder / "key").chmod(mode)
        site.run("check", relay.config)
