SCENARIOS += test/scenario/test_chain.py
SCENARIOS += test/scenario/test_config.py
SCENARIOS += test/scenario/test_power_cut_relay.py
SCENARIOS += test/scenario/test_soak.py
SCENARIOS += test/scenario/test_store.py
SCENARIOS += test/scenario/test_file_systems.py test/scenario/test_permissions.py
SCENARIOS += test/scenario/test_supervisor.py
SCENARIOS += test/scenario/test_watch.py
