from sparse4d_ros.cli.main import main

if __name__ == "__main__":
    main()
