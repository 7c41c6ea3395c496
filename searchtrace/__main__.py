"""python -m searchtrace"""

from searchtrace.cli import main

if __name__ == "__main__":
    main()
